"""What the layers' named kernels (see net/kernels.py) do, for the player and the timeline."""

from typing import NamedTuple


class About(NamedTuple):
    purpose: str
    caffe: str  # The kernels that Caffe launches for the same work.


LAYER_KERNELS = {
    "im2col": About("Each window of the images becomes a column, ready for a gemm.", "im2col_gpu_kernel"),
    "col2im": About("Each pixel gets the sum over the columns that it lies in.", "col2im_gpu_kernel"),
    "rearrange": About(
        "The same values are laid out anew, to pad the images or to let many share one gemm.",
        "no such step",
    ),
    "pool": About(
        "Each window, copied to scratch memory, is reduced to one value.", "MaxPoolForward or its like"
    ),
    "slide_pool": About("Each window is reduced to one value.", "MaxPoolForward or AvePoolForward"),
    "add_to_maxima": About(
        "Each window's gradient goes to the value that pooling chose.", "MaxPoolBackward or StoPoolBackward"
    ),
    "share_out": About("Each window's gradient is shared among its values.", "AvePoolBackward"),
    "relu": About("Negative values become zero, or smaller in a leaky ReLU.", "ReLUForward"),
    "relu_gradient": About("The gradient passes unchanged only where the value is positive.", "ReLUBackward"),
    "softmax": About("Scores become probabilities.", "five kernels: max, subtract, exp, sum, divide"),
    "normalize": About(
        "The values are divided by their length, and scaled.", "the SSD fork's Normalize kernels"
    ),
    "decode_boxes": About(
        "Each prior box is moved and resized by its offsets.", "the SSD fork's DecodeBBoxesKernel"
    ),
    "log_loss": About(
        "The loss comes from −log(probability) of each true class.", "SoftmaxLossForwardGPU, then an asum"
    ),
    "log_loss_gradient": About(
        "The gradient is each probability, less 1 for the true class.", "SoftmaxLossBackwardGPU"
    ),
}
