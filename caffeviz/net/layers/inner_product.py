"""The fully connected layer: one gemm forward, and two backward."""

from collections.abc import Sequence

from caffeviz.net.layer import Blobs, Layer, register_layer


@register_layer("InnerProduct")
class InnerProduct(Layer):
    """top (m x n) = bottom (m x k) . weights (n x k) transposed, plus a bias for each of the n outputs."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        options = self.param.inner_product_param
        self.transpose = options.transpose
        self.n, self.k = options.num_output, bottom[0].count(bottom[0].canonical_axis_index(options.axis))
        if not self.n or not self.k:
            raise ValueError(f"num_output ({self.n}) and the number of inputs ({self.k}) must be positive")
        self.matrix = (self.k, self.n) if self.transpose else (self.n, self.k)
        self.add_param("weights", self.matrix, options.weight_filler)
        if options.bias_term:
            self.add_param("bias", (self.n,), options.bias_filler)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        axis = bottom[0].canonical_axis_index(self.param.inner_product_param.axis)
        if bottom[0].count(axis) != self.k:
            raise ValueError(
                f"the bottom's shape {bottom[0].shape} gives {bottom[0].count(axis)} inputs, "
                f"but the weights {self.blobs[0].shape} take {self.k}"
            )
        self.m = bottom[0].count(0, axis)
        top[0].reshape((*bottom[0].shape[:axis], self.n))
        self.context.reserve("bias_multiplier", self.m)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        side, m, n, k = self.side, self.m, self.n, self.k
        x, y, weights = side.data(bottom[0]), side.mutable_data(top[0]), side.data(self.blobs[0])
        if m == 1 and self.context.images_per_gemm is None:
            # A gemm would first repack all the weights, for the sake of one row.
            side.gemv(self.transpose, *self.matrix, 1.0, weights, x, 0.0, y)
        else:
            side.gemm(False, not self.transpose, m, n, k, 1.0, x, weights, 0.0, y)
        if len(self.blobs) > 1:
            side.gemm(False, False, m, n, 1, 1.0, self.context.ones(side), side.data(self.blobs[1]), 1.0, y)

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        side, m, n, k = self.side, self.m, self.n, self.k
        dy = side.diff(top[0])
        if self.param_propagate_down[0]:
            x, dw = side.data(bottom[0]), side.mutable_diff(self.blobs[0])
            a, b = (x, dy) if self.transpose else (dy, x)
            side.gemm(True, False, *self.matrix, m, 1.0, a, b, 1.0, dw)
        if any(self.param_propagate_down[1:]):
            side.gemv(True, m, n, 1.0, dy, self.context.ones(side), 1.0, side.mutable_diff(self.blobs[1]))
        if propagate_down[0]:
            weights, dx = side.data(self.blobs[0]), side.mutable_diff(bottom[0])
            side.gemm(False, self.transpose, m, k, n, 1.0, dy, weights, 0.0, dx)
