# conda env create -f environment.yml && conda activate caffeviz && caffeviz lab
name: caffeviz
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.15
  - anywidget>=0.9.13
  - h5py>=3.11
  - ipywidgets>=8.1
  - jupyterlab>=4.2
  - matplotlib-base>=3.8
  - numpy>=2.0
  - pillow>=10
  - protobuf>=4.25
  - python-lmdb>=2.1
  - scipy>=1.13
  - threadpoolctl>=3.5
  - tqdm>=4.66
  # Delete the next line on macOS, or to save about 2 GB where there is no NVIDIA GPU.
  - cupy>=14
  - pip
  - pip:
      - --editable .[test]
