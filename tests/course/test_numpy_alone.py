"""What a browser has: numpy and pure-Python packages."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from caffeviz import io
from caffeviz.course.samples import photo_array, photo_path

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_numpy_back_end_passes_the_cases_of_the_math_functions():
    program = """if True:
        import sys, pytest
        sys.modules["scipy"] = None
        from caffeviz.device.host_blas import HOST_BLAS, NumpyBlas
        assert isinstance(HOST_BLAS, NumpyBlas)
        from caffeviz.course.doctor import examine
        assert "numpy" in next(report.text for report in examine() if report.topic == "BLAS")
        sys.exit(pytest.main(sys.argv[1:]))
    """
    cases = ["tests/core/test_math.py", "tests/core/test_reference.py", "-k", "not temporaries and not sync"]
    command = [sys.executable, "-c", program, "-q", "-p", "no:cacheprovider", *cases]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, timeout=600)
    assert done.returncode == 0, done.stdout.decode() + done.stderr.decode()


def test_the_stored_photo_is_what_opencv_reads():
    pytest.importorskip("cv2")
    decoded = io.datum_to_array(io.read_image_to_datum(photo_path(), height=225, width=192))
    np.testing.assert_allclose(photo_array().astype(int), decoded, atol=1)
