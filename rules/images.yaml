# Operators that sample or rearrange images, of n by c by space. ONNX's Conv, MaxPool and Resize are plugins.

- ops: [onnx.AveragePool]  # ranks keep the model's pads: ONNX Runtime miscounts those that differ from side to side
  args: x, *, kernel_shape, strides = 1, dilations = 1, pads = 0 * range(2 * x.rank - 4), auto_pad = '', ceil_mode = 0
  let:
    span: dilations * (kernel_shape - 1) + 1
    is_same: auto_pad == 'SAME_UPPER' or auto_pad == 'SAME_LOWER'
    total: maximum((x.shape[2:] - 1) // strides * strides + span - x.shape[2:], 0)
    front: (total + (auto_pad == 'SAME_LOWER')) // 2
    taps: prod(kernel_shape)
  covers: not is_same or max([dilations]) == 1  # kernels differ on the rest
  in: {x: n c S}
  sizes: {taps: k}
  window:
    over: S
    span: span
    stride: strides
    before: front if is_same else 0 if auto_pad == 'VALID' else pads[:x.rank - 2]
    after: total - front if is_same else 0 if auto_pad == 'VALID' else pads[x.rank - 2:]
    ceil: ceil_mode
  out: n c S
  linear: [x]
  passes: [count_include_pad]
  flops: n c S k
  examples:
    - x=2x3x9x8 kernel_shape=[3,2] strides=[2,1] pads=[1,0,1,1] ceil_mode=1 -> 2x3x5x8
    - x=2x3x7x8 kernel_shape=[3,3] pads=[2,2,2,2] count_include_pad=1 -> 2x3x9x10
    - x=2x3x11 kernel_shape=[4] strides=[2] auto_pad=SAME_LOWER -> 2x3x6

- ops: [onnx.GridSample, com.microsoft.GridSample, mindspore.GridSampler2D]
  in: {x: n c S, grid: n O coordinates}
  out: n c O
  linear: [x]
  passes: [align_corners, interpolation_mode, mode, padding_mode]
  examples: ["x=2x3x4x5 grid=2x6x7x2=-1.2..1.2 -> 2x3x6x7"]

- ops: [onnx.AffineGrid]
  args: theta, size as shape
  covers: theta.shape[2] == theta.shape[1] + 1
  in: {theta: n r k}
  sizes: {shape: n c S}
  out: n S r
  whole: [S, r]
  linear: [theta]
  passes: [align_corners]
  examples: ["theta=4x2x3 shape=[4,3,5,6] -> 4x5x6x2"]

- ops: [onnx.RoiAlign]  # r regions, each of any image
  args: x, boxes, images, *, output_height = 1, output_width = 1, mode = 'avg'
  in: {x: n c h w, boxes: r 4, images: r}
  sizes: {output_height: p, output_width: q}
  out: r c p q
  whole: [p, q]
  linear: [x if mode == 'avg']
  passes: [coordinate_transformation_mode, sampling_ratio, spatial_scale]
  examples: ["x=2x3x8x8 boxes=5x4=0..7 images=5:int64=0..2 output_height=2 output_width=4 sampling_ratio=2 -> 5x3x2x4"]
- ops: [onnx.MaxRoiPool]
  args: x, boxes, *, pooled_shape
  in: {x: n c h w, boxes: r 5}
  sizes: {pooled_shape: P}
  out: r c P
  whole: [P]
  passes: [spatial_scale]
  examples: ["x=2x3x8x8 boxes=2x5=[0,1,1,6,5,1,0,2,7,7] pooled_shape=[2,4] opset=21 -> 2x3x2x4"]

- ops: [onnx.DeformConv]  # the input channels stay whole, since groups of them share offsets
  args: x, w, offsets, bias?, mask?, *, group = 1
  in: {x: n channels S, w: (g o) c K, offsets: n taps O, bias: (g o), mask: n weights O}
  sizes: {group: g}
  out: n (g o) O
  whole: [g, O]
  linear: [x and bias, w and bias]
  passes: [dilations, kernel_shape, offset_group, pads, strides]
  flops: 2 n g o c K O
  examples: ["x=2x3x5x5 w=4x3x2x2 offsets=2x8x4x4 bias=4 -> 2x4x4x4"]

- ops: [com.microsoft.FusedConv]  # the activation needs the whole sum over c
  args: x, w, bias?, addend?, *, group = 1, pads = 0 * range(2 * x.rank - 4), strides = 1, dilations = 1,
    auto_pad == 'NOTSET'
  in: {x: n (g c) S, w: (g o) c K, bias: (g o), addend: n (g o) O}
  sizes: {group: g}
  window:
    over: S
    span: dilations * (w.shape[2:] - 1) + 1
    stride: strides
    before: pads[:x.rank - 2]
    after: pads[x.rank - 2:]
  out: n (g o) S
  whole: [S if addend]
  passes: [activation, activation_params, kernel_shape]
  flops: 2 n g o c K S
  examples:
    - x=2x4x9x8 w=6x2x3x3 bias=6 group=2 pads=[1,0,1,2] strides=[2,1] activation=Relu -> 2x6x5x8
    - x=2x3x7x6 w=4x3x3x3 bias=4 addend=2x4x5x4 activation=Tanh -> 2x4x5x4

- ops: [onnx.Col2Im]
  args: x, image_shape, block_shape, *, pads?, strides = 1, dilations = 1
  let:
    taps: prod(block_shape)
    padded: image_shape + (pads[:len(image_shape)] + pads[len(image_shape):] if pads else 0)
    count: prod((padded - dilations * (block_shape - 1) - 1) // strides + 1)
  in: {x: n (c k) blocks}
  sizes: {taps: k, count: blocks, image_shape: S}
  out: n c S
  whole: [S]
  linear: [x]
  examples: ["x=2x12x12 image_shape=[4,5] block_shape=[2,2] -> 2x3x4x5",
             "x=2x8x10 image_shape=[4,5] block_shape=[2,2] pads=[1,0,0,1] strides=[2,1] -> 2x2x4x5"]

- ops: [onnx.CenterCropPad]
  args: x, shape, *, axes = all
  in: {x: K R@axes}
  sizes: {shape: T}
  out: K T@axes
  whole: [T]
  linear: [x]
  flops: 0
  examples: ["x=4x7x3x5 shape=[6,4] axes=[2,-3] -> 4x4x6x5"]

# ==== PyTorch's and MindSpore's

# ---- Convolutions, in g groups of c input and o output channels
- ops: [aten.conv1d.default, aten.conv2d.default, aten.conv3d.default, aten.convolution.default, mindspore.Convolution]
  args: x, w, bias?, *, stride = 1, padding = 0, dilation = 1, transposed = 0, output_padding = 0, groups = 1
  covers: x.rank == w.rank
  let:
    span: dilation * (w.shape[2:] - 1) + 1
    grown: (x.shape[2:] - 1) * stride - 2 * padding + span + output_padding if transposed else none
  in: {x: n (g c) S, w: (g c) o K if transposed else (g o) c K, bias: (g o)}
  sizes: {groups: g, grown: O}
  window:
    over: S
    span: 1 if transposed else span
    stride: 1 if transposed else stride
    before: 0 if transposed else padding
  out: n (g o) O if transposed else n (g o) S
  reduce: {c: sum}
  once: [bias]
  linear: [x and bias, w and bias]
  flops: 2 n g o c K S
  examples:
    - x=2x4x9 w=6x2x3 bias=6 stride=[2] padding=[1] dilation=[1] groups=2 -> 2x6x5
    - x=2x3x9x8 w=4x3x3x2 stride=[1,2] padding=[2,0] dilation=[2,1] -> 2x4x9x4
    - x=1x2x4x5x6 w=3x2x1x3x3 stride=[1,1,1] padding=[0,1,1] dilation=[1,1,1] -> 1x3x4x5x6
    - x=2x4x9x8 w=6x2x3x3 bias=6 stride=[2,1] padding=[1,1] dilation=[1,1] transposed=0 output_padding=[0,0] groups=2
    - x=2x4x5x3 w=4x3x3x3 bias=6 stride=[2,1] padding=[1,1] dilation=[1,1] transposed=1 output_padding=[1,0] groups=2
- ops: [aten.conv_transpose1d.default, aten.conv_transpose2d.input]
  like: aten.convolution.default
  args: x, w, bias?, *, stride = 1, padding = 0, dilation = 1, transposed == 1, output_padding = 0, groups = 1
  examples: ["x=2x4x5 w=4x3x3 stride=[2] -> 2x3x11", "x=2x4x5x3 w=4x3x3x3 bias=6 stride=[2,1] groups=2 -> 2x6x11x5"]
- ops: [aten.convolution_backward.default]
  args: dy, x, w, *, bias_sizes?, transposed, groups
  in: {dy: n (g o) O, x: n (g c) S, w: (g c) o K if transposed else (g o) c K}
  sizes: {groups: g, bias_sizes: (g o)}
  out: {dx: same(x), dw: same(w), dbias: (g o)}
  reduce: {n: sum, o: sum}
  whole: [S, K]
  linear: [dy]
  passes: [dilation, output_mask, output_padding, padding, stride]
  flops: 4 n g o c K O
  examples:
    - dy=2x6x5x8 x=2x4x9x8 w=6x2x3x3 bias_sizes=[6] stride=[2,1] padding=[1,1] dilation=[1,1] transposed=0
      output_padding=[0,0] groups=2 output_mask=[1,1,1]

- ops: [mindspore.Conv2D, mindspore.Conv3D]
  args: x, w, *, out_channel, pad_mode = 'valid', pad = 0, stride = 1, dilation = 1, group = 1, data_format?
  covers: (pad_mode == 'valid' or pad_mode == 'same' or pad_mode == 'pad') and data_format != 'NHWC'
  let:
    steps: "[stride][2 - x.rank:]"
    span: "[dilation][2 - x.rank:] * (w.shape[2:] - 1) + 1"
    same: maximum((x.shape[2:] - 1) // steps * steps + span - x.shape[2:], 0)
    pads: pad + 0 * range(2 * x.rank - 4)
  in: {x: n (g c) S, w: (g o) c K}
  sizes: {group: g, out_channel: (g o)}
  window:
    over: S
    span: span
    stride: steps
    before: same // 2 if pad_mode == 'same' else pads[2 * range(x.rank - 2)]
    after: same - same // 2 if pad_mode == 'same' else pads[2 * range(x.rank - 2) + 1]
  out: n (g o) S
  reduce: {c: sum}
  linear: [x, w]
  passes: [dilations, kernel_size, mode, offset_x, pad_list, strides]
  flops: 2 n g o c K S
  examples:
    - x=2x4x9x8 w=6x2x3x3 out_channel=6 kernel_size=3 pad_mode=pad pad=[1,0,2,1] stride=[2,1] group=2 -> 2x6x4x9
    - x=2x3x10x8 w=4x3x3x3 out_channel=4 kernel_size=3 pad_mode=same stride=2 -> 2x4x5x4
    - x=2x3x4x7x6 w=4x3x3x3x3 out_channel=4 kernel_size=3 pad_mode=same -> 2x4x4x7x6
- ops: [mindspore.Conv2DBackpropInput, mindspore.Conv2DTranspose]
  args: x, w, input_sizes as shape, *, out_channel, group == 1, data_format == 'NCHW'
  in: {x: n c S, w: c o K}
  sizes: {shape: n o O, out_channel: c}
  out: n o O
  reduce: {c: sum}
  whole: [O]
  linear: [x, w]
  passes: [dilation, kernel_size, mode, pad, pad_list, pad_mode, stride]
  flops: 2 n o c K S
  examples: ["x=2x4x5x6 w=4x3x3x3 shape=[2,3,7,8] out_channel=4 kernel_size=3 -> 2x3x7x8"]

# ---- Pooling
- ops: [aten.avg_pool1d.default, aten.max_pool1d.default]
  args: x, *, kernel_size, stride = kernel_size, padding = 0, dilation = 1, ceil_mode = 0, depth == 1
  in: {x: "N S#depth"}
  window: {over: S, span: dilation * (kernel_size - 1) + 1, stride: stride, before: padding, ceil: ceil_mode}
  out: N S
  passes: [count_include_pad, divisor_override]
  examples: ["x=2x3x10 kernel_size=[3] stride=[2] padding=[1] ceil_mode=1 -> 2x3x6"]
- ops: [aten.avg_pool2d.default, aten.max_pool2d.default]
  like: aten.max_pool1d.default
  args: x, *, kernel_size, stride = kernel_size, padding = 0, dilation = 1, ceil_mode = 0, depth == 2
  examples:
    - x=2x3x9x8 kernel_size=[3,2] stride=[2,1] padding=[1,0] -> 2x3x5x7
    - x=3x9x8 kernel_size=[2,2] ceil_mode=1 -> 3x5x4
    - x=3x9x8 kernel_size=[3,3] stride=[2,2] padding=[1,1] ceil_mode=1 count_include_pad=0 -> 3x5x5
- ops: [aten.avg_pool3d.default, aten.max_pool3d.default]
  like: aten.max_pool1d.default
  args: x, *, kernel_size, stride = kernel_size, padding = 0, dilation = 1, ceil_mode = 0, depth == 3
  covers: max([padding]) == 0  # the kernel wants a whole window inside even a padded input
  examples: ["x=2x3x4x9x8 kernel_size=[2,3,2] stride=[2,2,1] -> 2x3x2x4x7"]
- ops: [aten.max_pool2d_with_indices.default]  # its indices count through the whole plane
  like: aten.max_pool2d.default
  out: {y: N S, indices: N S}
  dtype: {indices: int64}
  whole: [S]
  examples: ["x=2x3x9x8 kernel_size=[3,2] stride=[2,1] padding=[1,0] -> 2x3x5x7 2x3x5x7:int64"]
- ops: [aten._adaptive_avg_pool2d_backward.default, aten.avg_pool2d_backward.default,
        aten.max_pool2d_with_indices_backward.default]
  args: dy, x, indices?
  in: {dy: N p q, x: N h w, indices: N p q}
  out: N h w
  whole: [h, w]
  linear: [dy]
  passes: [ceil_mode, count_include_pad, dilation, divisor_override, kernel_size, padding, stride]
  examples:
    - dy=2x3x4x5 x=2x3x8x10
    - dy=2x3x4x5 x=2x3x8x10 kernel_size=[2,2] stride=[2,2] padding=[0,0] ceil_mode=0 count_include_pad=1
    - dy=2x3x4x5 x=2x3x8x10 indices=2x3x4x5:int64=0..80 kernel_size=[2,2] stride=[2,2] padding=[0,0] dilation=[1,1]
      ceil_mode=0
- ops: [mindspore.AvgPool, mindspore.MaxPool]
  args: x, *, kernel_size = 1, strides = 1, pad_mode = 'valid', data_format?
  let:
    is_same: pad_mode == 'same' or pad_mode == 'SAME'
    steps: "[strides][2 - x.rank:]"
    span: "[kernel_size][2 - x.rank:]"
    pad: maximum((x.shape[2:] - 1) // steps * steps + span - x.shape[2:], 0) if is_same else 0
  covers: (is_same or pad_mode == 'valid' or pad_mode == 'VALID') and data_format != 'NHWC'
  in: {x: n c S}
  window: {over: S, span: span, stride: steps, before: pad // 2, after: pad - pad // 2}
  out: n c S
  examples:
    - x=2x3x9x8 kernel_size=3 strides=2 -> 2x3x4x3
    - x=2x3x10x7 kernel_size=3 strides=2 pad_mode=same -> 2x3x5x4
- ops: [aten._adaptive_avg_pool2d.default, aten.adaptive_avg_pool1d.default, aten.adaptive_avg_pool2d.default]
  args: x, *, output_size
  let: {depth: len(output_size)}
  in: {x: "N S#depth"}
  sizes: {output_size: O}
  out: N O
  reduce: {S: mean}
  whole: [O, S if max(output_size) > 1]
  linear: [x]
  examples: ["x=2x3x7x6 output_size=[1,1]", "x=2x3x7x6 output_size=[3,2]", "x=2x3x7 output_size=[3]"]

# ---- Resizing. The kernels place samples by the whole extents, so space stays whole.
- ops: [aten.upsample_bicubic2d.default, aten.upsample_bilinear2d.default, aten.upsample_linear1d.default,
        aten.upsample_nearest2d.default, aten.upsample_trilinear3d.default, mindspore.ResizeBilinearV2,
        mindspore.ResizeNearestNeighbor, mindspore.ResizeNearestNeighborV2]
  args: {aten: "x, *, output_size as extents", mindspore: "x, size as extents"}
  in: {x: n c S}
  sizes: {extents: O}
  out: n c O
  whole: [O]
  linear: [x]
  passes: [align_corners, half_pixel_centers, scales, scales_d, scales_h, scales_w]
  examples: ["x=2x3x4x5 extents=[7,9]", "x=2x3x4x5 extents=[7,9] align_corners=true",
             "x=2x3x4 extents=[7] align_corners=false", "x=2x3x2x3x4 extents=[3,4,5] align_corners=false"]
- ops: [aten.upsample_bicubic2d.vec, aten.upsample_bilinear2d.vec, aten.upsample_nearest2d.vec]
  like: aten.upsample_nearest2d.default
  args: x, *, output_size as extents = int(x.shape[2:] * scale_factors), scale_factors?
  examples: ["x=2x3x4x5 scale_factors=[2.0,1.5]", "x=2x3x4x5 extents=[7,9] align_corners=true"]

- ops: [aten.grid_sampler.default, aten.grid_sampler_2d.default]
  like: onnx.GridSample
  examples: ["x=2x3x4x5 grid=2x6x7x2=-1.2..1.2 interpolation_mode=0 padding_mode=1 align_corners=0 -> 2x3x6x7"]

- ops: [aten.im2col.default]
  args: x, *, kernel_size, dilation, padding, stride
  let:
    taps: prod(kernel_size)
    blocks: prod((x.shape[-2:] + 2 * padding - dilation * (kernel_size - 1) - 1) // stride + 1)
  covers: len(kernel_size) == 2
  in: {x: N c h w}
  sizes: {taps: k, blocks: l}
  out: N (c k) l
  linear: [x]
  flops: 0
  examples: ["x=2x3x6x7 kernel_size=[2,3] dilation=[1,1] padding=[0,1] stride=[2,2] -> 2x18x12"]

# ---- Boxes
- ops: [mindspore.ROIAlign]
  args: x, boxes, *, pooled_height, pooled_width
  in: {x: n c h w, boxes: r 5}
  sizes: {pooled_height: p, pooled_width: q}
  out: r c p q
  whole: [p, q]
  linear: [x]
  passes: [roi_end_mode, sample_num, spatial_scale]
  examples: ["x=2x3x8x8 boxes=2x5=[0,1,1,6,5,1,0,2,7,7] pooled_height=2 pooled_width=4 spatial_scale=1.0"]
- ops: [mindspore.CropAndResize]
  args: x, boxes, images, crop_size
  in: {x: n h w c, boxes: r 4, images: r}
  sizes: {crop_size: P}
  out: r P c
  dtype: float32
  whole: [P]
  passes: [extrapolation_value, method]
  examples: ["x=2x8x8x3 boxes=5x4=0..1 images=5:int32=0..2 crop_size=[2,4] -> 5x2x4x3"]
- ops: [mindspore.BoundingBoxEncode]
  in: {anchors: r 4, truths: r 4}
  out: r 4
  passes: [means, stds]
  examples: ["anchors=2x4=[0,1,4,5,2,2,6,9] truths=2x4=[1,1,3,6,0,2,7,7]"]
- {ops: [mindspore.IOU], in: {a: m 4, b: n 4}, out: n m, passes: [mode], examples: ["a=5x4=0..9 b=6x4=0..9 -> 6x5"]}
- ops: [mindspore.CheckValid]
  in: {boxes: r 4, image: 3}
  out: r
  dtype: bool
  examples: ["boxes=6x4=0..9 image=3=[8,8,1]"]
