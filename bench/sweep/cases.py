"""The sweep's cases, in the words that serve.h reads."""

from collections.abc import Iterator

BATCHES = (1, 3, 16, 61, 512)


def products() -> Iterator[str]:
    for batch in BATCHES:
        for inputs, outputs in ((33, 17), (127, 255), (784, 10), (1000, 301), (1024, 1024)):
            yield f"linear {batch}x{inputs} {outputs}x{inputs} {outputs}"
        yield f"lstm_cell {batch}x75 {batch}x200 {batch}x200 800x75 800x200 800"
        yield f"gru_cell {batch}x50 {batch}x129 387x50 387x129 387 387"
    yield "linear 64x4096 4096x4096 4096"
    yield "linear 8192x3 64x3 64"
    yield "linear 4096x64 1x64 1"
    yield "linear 128x300s 200x300 200"
    yield "linear 128x300t 200x300t 200"
    for left, right in (
        ("257x257", "257x257"),
        ("257x257t", "257x257t"),
        ("777x777", "777x777"),
        ("1x2000", "2000x2000"),
        ("2000x2000", "2000x1"),
        ("7x5000", "5000x9"),
        ("3000x7", "7x3000"),
        ("200x200s", "200x200s"),
        ("512x4x4", "512x4x4"),
        ("96x50x32", "96x32x50t"),
        ("8x200x64", "64x77"),
    ):
        yield f"matmul {left} {right}"


def convolutions() -> Iterator[str]:
    for batch, inputs, outputs, side, kernel, stride, groups in (
        (1, 3, 16, 32, 3, 1, 1),
        (512, 1, 8, 28, 5, 1, 1),
        (4, 3, 64, 224, 7, 2, 1),
        (16, 3, 96, 64, 4, 4, 1),
        (32, 16, 16, 32, 3, 1, 1),
        (13, 19, 37, 23, 3, 1, 1),
        (16, 6, 16, 14, 5, 1, 1),
        (1, 64, 64, 56, 3, 1, 1),
        (8, 64, 64, 56, 3, 1, 1),
        (16, 64, 128, 28, 3, 2, 1),
        (16, 128, 128, 14, 3, 1, 1),
        (1, 512, 512, 7, 3, 1, 1),
        (16, 256, 256, 7, 3, 1, 1),
        (64, 256, 256, 4, 3, 1, 1),
        (8, 64, 256, 28, 1, 1, 1),
        (16, 512, 128, 7, 1, 1, 1),
        (16, 64, 128, 28, 1, 2, 1),
        (8, 32, 3, 64, 3, 1, 1),
        (8, 128, 128, 28, 3, 1, 4),
        (8, 128, 128, 28, 3, 1, 32),
        (16, 96, 96, 28, 3, 1, 96),
        (16, 64, 64, 56, 3, 2, 64),
        (16, 192, 192, 14, 7, 1, 192),
        (32, 384, 384, 7, 3, 1, 384),
    ):
        yield (
            f"conv2d {batch}x{inputs}x{side}x{side} {outputs}x{inputs // groups}x{kernel}x{kernel}"
            f" {outputs} stride={stride} padding={(kernel - 1) // 2} groups={groups}"
        )
    yield "conv2d 8x32x33x33 32x32x3x3 32 padding=2 dilation=2"
    yield "conv2d 8x24x30x30s 40x24x3x3 40"
    yield "conv1d 16x64x500 64x64x5 64 padding=2"
    yield "conv1d 4x1x16000 32x1x80 32 stride=16"
    yield "conv_transpose2d 16x64x16x16 64x32x4x4 32 stride=2 padding=1"


def images() -> Iterator[str]:
    for shape, channels in (("1x3x225x225", 3), ("32x30x28x28", 30), ("64x256x7x7", 256)):
        for pool in ("max_pool2d", "avg_pool2d"):
            yield f"{pool} {shape} kernel=2 stride=2"
            yield f"{pool} {shape} kernel=3 stride=2 padding=1"
            yield f"{pool} {shape} kernel=3 stride=1 padding=1"
        yield f"global_pool {shape}"
        yield f"batch_norm {shape} {channels} {channels}"
        yield f"group_norm {shape} {channels} {channels} groups={3 if channels % 3 == 0 else 32}"
        yield f"mul {shape} {channels}x1x1"


def rows() -> Iterator[str]:
    for batch, width in ((1, 1001), (61, 129), (512, 768), (20000, 10), (16, 50257)):
        shape = f"{batch}x{width}"
        yield f"layer_norm {shape} {width} {width}"
        yield f"cross_entropy {shape}"
        yield f"add {shape} {width}"
        yield f"mul {shape} {batch}x1"
        for op in ("softmax", "sum", "max"):
            yield f"{op} {shape} axis=1"
            if batch > 1:
                yield f"{op} {shape} axis=0"
        if batch > 1:
            yield f"batch_norm {shape} {width} {width}"
            yield f"var {shape} axis=1"
    for shape in ("1x4x17x16", "8x12x64x64", "2x8x333x40", "1x2x2048x64", "256x4x9x8"):
        for causal in (0, 1):
            yield f"attention {shape} {shape} {shape} causal={causal}"
    yield "embedding 1000x33 ids=64"
    yield "embedding 30000x256 ids=8192"


def elements() -> Iterator[str]:
    for shape in ("3x37", "129x257", "1001x2001", "500x700t", "500x700s"):
        for op in ("relu", "tanh", "sigmoid", "exp", "gelu", "clone"):
            yield f"{op} {shape}"
        for op in ("add", "mul", "mse_loss", "concat"):
            yield f"{op} {shape} {shape.rstrip('ts')}"
    yield "mul 1000x1 1x1000"
    yield "sum 500x700t axis=1"
    yield "softmax 500x700t axis=1"
    yield "layer_norm 500x700t 700 700"


def in_bf16() -> Iterator[str]:
    for batch in (1, 16, 256):
        yield f"linear {batch}x127 255x127 255"
        yield f"linear {batch}x512 384x512 384"
    yield "matmul 257x257t 257x257"
    yield "matmul 96x50x32 96x32x50t"
    yield "lstm_cell 16x75 16x200 16x200 800x75 800x200 800"
    yield "conv2d 2x3x64x64 32x3x7x7 32 stride=2 padding=3"
    yield "conv2d 4x64x14x14 64x64x3x3 64 padding=1"
    yield "conv2d 4x64x14x14 128x64x1x1 128"
    yield "conv2d 4x96x14x14 96x1x3x3 96 padding=1 groups=96"
    for shape, channels in (("32x30x28x28", 30), ("64x256x7x7", 256)):
        yield f"max_pool2d {shape} kernel=3 stride=2 padding=1"
        yield f"avg_pool2d {shape} kernel=2 stride=2"
        yield f"batch_norm {shape} {channels} {channels}"
        yield f"group_norm {shape} {channels} {channels} groups=2"
    for batch, width in ((61, 129), (512, 768), (16, 50257)):
        shape = f"{batch}x{width}"
        yield f"layer_norm {shape} {width} {width}"
        yield f"cross_entropy {shape}"
        yield f"add {shape} {width}"
        yield f"softmax {shape} axis=1"
        yield f"sum {shape} axis=0"
        yield f"max {shape} axis=1"
    yield "attention 8x12x64x64 8x12x64x64 8x12x64x64 causal=1"
    yield "attention 2x8x333x40 2x8x333x40 2x8x333x40 causal=0"
    yield "embedding 30000x256 ids=512"
    for shape in ("129x257", "1001x2001", "500x700t"):
        for op in ("relu", "gelu", "clone"):
            yield f"{op} {shape}"
        yield f"mul {shape} {shape}"


def indexing() -> Iterator[str]:
    """Positions that are assigned to are distinct: where they repeat, the gradients differ."""
    yield "index_slices 1000x1000"
    yield "index_rows 1000x1000 picks=2000"
    yield "index_pairs 1000x999 picks=200000"
    yield "index_mask 1000x1000"
    yield "index_put 1000x1000 500x1000 picks=500"
    yield "index_accumulate 10000x64 50000x64 picks=50000"
    yield "index_add 10000x64 50000x64 picks=50000"
    yield "masked_select 1000x1000"
    yield "masked_scatter 1000x1000 1000x1000"
    yield "scatter 1000x1000 1000x200 picks=200"
    for op in ("scatter_add", "scatter_max", "scatter_mean", "scatter_prod"):
        yield f"{op} 1000x100 1000x400 picks=400"
    yield "nonzero 1000x1000c"
    for op in ("searchsorted", "unique", "bincount"):
        yield f"{op} 200000c bins=10000"
    yield "histc 1000x1000c bins=100"


def shapes() -> Iterator[str]:
    yield "repeat 1x197x768 times=16"
    yield "tile 256x256 times=4"
    yield "repeat_interleave 4x4x256x64 times=4 axis=1"
    yield "repeat_counts 512x256"
    yield "roll 4x56x56x96 axis=1"
    yield "roll 512x1024"
    yield "meshgrid 512 512"
    yield "windows 16x16000 kernel=400 stride=160"
    yield "patches 8x32x32x32 kernel=3 padding=1"
    yield "patches 8x3x224x224 kernel=16 stride=16"
    yield "pixel_shuffle 4x64x64x64 times=2"
    yield "pixel_unshuffle 4x16x128x128 times=2"
    yield "pad_reflect 16x64x32x32 padding=1"
    yield "pad_reflect 4x3x256x256 padding=3"
    yield "diagonal 32x128x128"
    yield "diag_embed 32x128"
    yield "diag 512"
    yield "eye 512x512c"
    yield "full_like 512x512c"
    yield "cumprod 4096x16"
    yield "cumprod 16x8192 axis=0"
    for op in ("diff", "cummax", "cummin", "median", "median_of_all"):
        yield f"{op} 256x2048"
    yield "topk 8x49152 k=50"


def mathematics() -> Iterator[str]:
    shape = "501x1002"
    for op in ("floor", "ceil", "round", "sign", "nan_to_num", "normalize"):
        yield f"{op} {shape}"
    for op in ("elu", "relu6", "hardswish", "logsigmoid", "glu"):
        yield f"{op} {shape}"
    for op in ("atan2", "lerp", "cosine_similarity"):
        yield f"{op} {shape} {shape}"
    yield f"lgamma {shape}p"
    yield f"digamma {shape}p"
    yield f"remainder {shape} {shape}p"
    yield f"binary_cross_entropy {shape}p {shape}pc"
    yield "prelu 16x64x28x28 64"
    yield "cdist 512x128 512x128"
    yield "cdist 1000x3 1000x3"
    yield "cdist_1 256x64 256x64"


def distributions() -> Iterator[str]:
    shape = "501x1002"
    yield f"normal_rsample {shape} {shape}p random=1"
    yield f"normal_log_prob {shape} {shape}p {shape}c"
    yield "categorical_sample 20000x18c random=1"
    yield f"categorical_log_prob {shape}"
    yield f"categorical_entropy {shape}"
    yield f"categorical_kl {shape} {shape}"
    yield f"bernoulli_sample {shape}pc random=1"
    yield f"bernoulli_entropy {shape}"


def linalg() -> Iterator[str]:
    yield "outer 1024 512"
    yield "einsum_scores 4x128x8x64 4x128x8x64"
    yield "einsum_bilinear 64x64 32x64x64 64x64"
    yield "linalg_solve 200x200d 128x200x1"
    yield "linalg_solve 1000x1000d 1000x16"
    yield "linalg_cholesky 1000x1000d"
    yield "linalg_inverse 600x600d"
    yield "solve_triangular 500x500d 500x256"
    for shape in ("256x16x8", "512x256", "2048x128"):
        yield f"qr {shape}"
        yield f"svd {shape}"
    yield "svdvals 512x256c"
    for shape in ("256x8x8d", "16x64x64d", "384x384d"):
        yield f"eigh {shape}"
    yield "eigvalsh 384x384dc"


def vision() -> Iterator[str]:
    for mode in ("nearest", "bilinear", "bicubic"):
        yield f"interpolate_{mode} 8x32x32x32 size=64"
    for mode in ("antialias", "area"):
        yield f"interpolate_{mode} 8x3x256x256 size=96"
    yield "interpolate_linear 16x64x500 size=1000"
    yield "interpolate_trilinear 2x16x16x16x16 size=32"
    yield "grid_sample 8x3x64x64 8x64x64x2"
    yield "grid_sample 8x32x64x64 8x64x64x2"
    yield "instance_norm 8x64x64x64 64 64"
    yield "dropout2d 32x256x14x14 random=1"


def sequences() -> Iterator[str]:
    yield "ctc_loss 100x64x32 labels=30"
    yield "ctc_loss 50x32x1000 labels=12"
    yield "rotary 4x128x8x64 axis=1"
    yield "rotary 1x16x1024x128 axis=2"
    yield "grouped_attention 2x9x256x64 2x3x256x64 2x3x256x64 causal=1"
    yield "grouped_attention 1x32x1x128 1x8x1024x128 1x8x1024x128 causal=0"


TOPICS = {
    topic.__name__: list(topic())
    for topic in (indexing, shapes, mathematics, distributions, linalg, vision, sequences)
}
TOPICS["further"] = [case for cases in TOPICS.values() for case in cases]

CASES = [*products(), *convolutions(), *images(), *rows(), *elements(), *TOPICS["further"]]
CASES += [f"{case} bf16=1" for case in in_bf16()]
