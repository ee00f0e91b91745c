# yaml-language-server: $schema=schema.json
# Operators that only MindSpore's own layers call, and so its exports hold. Its other rules are beside their peers.
- ops: [mindspore.CeLU, mindspore.GeluExt, mindspore.HSwish]
  like: mindspore.GeLU
  examples: ["x=4x6"]
- {ops: [mindspore.TensorMove], like: mindspore.Identity}
- {ops: [mindspore.IsNan], like: mindspore.IsFinite, examples: ["xs=4x6"]}
- {ops: [mindspore.Min], like: mindspore.Max, reduce: {R: min}}
- {ops: [mindspore.ProdExt], like: mindspore.SumExt, reduce: {R: prod}, linear: []}
- ops: [mindspore.LpNorm]
  args: x, *, axis as axes = all, keep_dims = 0
  in: {x: K R@axes}
  out: K 1@axes if keep_dims else K
  passes: [epsilon, p]
  examples: ["x=4x6x2 axes=[1] p=2 -> 4x2", "x=4x6 axes=[0] p=1 keep_dims=1 -> 1x6"]
- {ops: [mindspore.Dense], like: aten.linear.default}
- {ops: [mindspore.TransposeExtView], like: aten.transpose.int}
- ops: [mindspore.LayerNormExt]
  like: aten.native_layer_norm.default
  args: x, scale?, bias?, *, normalized_shape as shape, eps = 1e-5
  examples: ["x=4x5x6 scale=6 bias=6 shape=[6] eps=0.01"]
- ops: [mindspore.ArgMaxExt]
  like: aten.argmax.default
  args: &arg_ext x, *, dim as axis = 0, keepdim as keepdims = 0, last == 0, output_type == int64
- {ops: [mindspore.ArgMinExt], like: aten.argmin.default, args: *arg_ext}
- ops: [mindspore.Unstack]
  like: aten.unbind.int
  args: x, *, axis = 0
  passes: [num]
- ops: [mindspore.Flatten]
  covers: x.rank > 1
  let: {rest: "prod(x.shape[1:]) // x.shape[1]"}
  in: {x: n c S}
  sizes: {rest: r}
  out: n (c r)
  whole: [r]
  linear: [x]
  aliases: x
  examples: ["x=4x6x2x3 -> 4x36", "x=4x6 -> 4x6"]
- ops: [mindspore.Pad]  # a file has the pairs of `paddings` end to end
  args: x, *, paddings
  let:
    before: paddings[2 * range(x.rank)]
    after: paddings[2 * range(x.rank) + 1]
    padded: nonzero(before + after)
    lengths: (x.shape + before + after)[padded]
  covers: min(paddings) >= 0 and max(paddings) > 0
  in: {x: K R@padded}
  sizes: {lengths: P}
  out: K P@padded
  whole: [P]
  linear: [x]
  examples: ["x=4x6x5 paddings=[0,0,0,0,1,2] -> 4x6x8", "x=4x6 paddings=[1,0,0,0] -> 5x6"]

- ops: [mindspore.AdaptiveAvgPool2D]
  like: aten.adaptive_avg_pool2d.default
  covers: len(output_size) == 2 and min(output_size) > 0
  examples: ["x=2x4x7x6 output_size=[1,1]", "x=2x4x7x6 output_size=[3,2]"]
- ops: [mindspore.AdaptiveAvgPool3D]
  like: mindspore.AdaptiveAvgPool2D
  covers: len(output_size) == 3 and min(output_size) > 0
  examples: ["x=2x4x4x7x6 output_size=[1,1,1]", "x=2x4x4x7x6 output_size=[2,3,2]"]
- ops: [mindspore.AdaptiveMaxPool2D]
  args: x, output_size
  covers: min(output_size) > 0
  in: {x: N h w}
  sizes: {output_size: p q}
  out: {y: N p q, indices: N p q}
  dtype: {indices: int64}
  whole: [p, q]
  examples: ["x=2x4x7x6 output_size=[3,2] -> 2x4x3x2 2x4x3x2:int64"]
- ops: [mindspore.LRN]
  in: {x: n c S}
  out: n c S
  whole: [c]
  passes: [alpha, beta, bias, depth_radius, norm_region]
  examples: ["x=2x4x4x6"]
- ops: [mindspore.AvgPool3D, mindspore.MaxPool3D]  # nn.AvgPool2d is one of these if it pads
  args: x, *, kernel_size = 1, strides = 1, pad_mode = 'valid', pad = 0, pad_list = 0, ceil_mode == 0, data_format?
  let:
    steps: "[strides][-3:]"
    span: "[kernel_size][-3:]"
    pads: maximum(pad, pad_list) + 0 * range(6)
    padded: x.shape[2:] + pads[2 * range(3)] + pads[2 * range(3) + 1]
    lengths: (x.shape[2:] - 1) // steps + 1 if pad_mode == 'same' or pad_mode == 'SAME' else (padded - span) // steps + 1
  in: {x: n c S}
  sizes: {lengths: O}
  out: n c O
  whole: [O]
  passes: [count_include_pad, divisor_override]
  examples:
    - x=2x4x4x9x8 kernel_size=2 strides=2 -> 2x4x2x4x4
    - x=2x4x4x9x8 kernel_size=3 strides=2 pad_mode=same -> 2x4x2x5x4
- ops: [mindspore.MaxPool3DWithArgmax]  # nn.MaxPool2d is this if it pads
  args: x, *, ksize, strides, pads, dilation = 1, ceil_mode == 0, argmax_type = int64, data_format?
  let: {lengths: "(x.shape[2:] + 2 * pads - dilation * (ksize - 1) - 1) // strides + 1"}
  in: {x: n c S}
  sizes: {lengths: O}
  out: {y: n c O, indices: n c O}
  dtype: {indices: argmax_type}
  whole: [O]
  examples: ["x=2x4x1x9x8 ksize=[1,3,3] strides=[1,2,2] pads=[0,1,1] -> 2x4x1x5x4 2x4x1x5x4:int64"]

- ops: [mindspore.LSTM]  # all the weights are one flat tensor, and the last two outputs are for its backward pass
  args: x, h, c, w, *, bidirectional = 0, dropout == 0
  let: {width: "h.shape[2] * (2 if bidirectional else 1)"}
  in: {x: t b i, h: l b p, c: l b q, w: W}
  sizes: {width: o}
  out: {y: t b o, last_h: l b p, last_c: l b q, reserve: 1 1, state: 1 1}
  whole: [t, o, l, p, q]
  reduce: {b: max}  # only of those two, which a forward pass never reads
  passes: [has_bias, hidden_size, input_size, num_layers, proj_size]
  flops: 2 t b W
  examples:
    - x=3x4x5 h=1x4x2 c=1x4x2 w=56x1x1 input_size=5 hidden_size=2 num_layers=1 has_bias=0 bidirectional=0 dropout=0.0
