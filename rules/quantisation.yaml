# Quantised tensors, and products of them. Scales and zero points are split with the elements that they belong to.

- ops: [onnx.QuantizeLinear, com.microsoft.QuantizeLinear]  # s blocks of j elements, or s channels, or one scale
  args: x, scale, zero?, *, axis = 1, block_size = 0, output_dtype as to = 0
  let:
    even: block_size and x.shape[axis] % block_size == 0
    single: prod(scale.shape) == 1
  in:
    x: A (s j)@axis B if even else A ragged@axis B if block_size else X if single else A s@axis B
    scale: &per_block A s B if block_size else ~1 if single else s
    zero: *per_block
  sizes: {block_size: j if even else unused}
  out: same(x)
  dtype: zero if zero else to if to else uint8
  whole: [ragged]
  passes: [precision, saturate]
  steps:
    ragged: |  # the last block is short, and the ranks' borders may lie inside blocks, which are then cut smaller
      unit = gcd(block_size, aligned(ragged))
      require(size(ragged) // unit < 4096)  # the longest list
      require(not zero or bits(zero) >= 8)  # no kernel picks packed elements
      blocks = (start(ragged) + unit * range((local(ragged) + unit - 1) // unit)) // block_size
      call(scale = take(scale, blocks, s), zero = take(zero, blocks, s) if zero else none, block_size = unit)
  examples:
    - x=4x6 scale=scalar=0.1 zero=scalar:int8 -> 4x6:int8
    - x=4x6x3 scale=6=0.05..0.2 -> 4x6x3:uint8
    - x=4x12 scale=4x3=0.05..0.2 zero=4x3:uint8 block_size=4 -> 4x12:uint8
    - x=7x4 scale=2x4=0.05..0.2 block_size=4 axis=0 to=3 -> 7x4:int8
- ops: [onnx.DequantizeLinear, com.microsoft.DequantizeLinear]
  like: onnx.QuantizeLinear
  dtype: to if to else scale
  linear: [scale]
  examples:
    - x=4x6:int8 scale=scalar zero=scalar:int8 -> 4x6
    - x=4x6x3:uint8 scale=3 zero=3:uint8 axis=-1 -> 4x6x3
    - x=4x12:int8 scale=4x3 zero=4x3:int8 block_size=4 -> 4x12
    - x=7x4:int8 scale=2x4 block_size=4 axis=0 -> 7x4
    - x=3x20:int8 scale=3x3 zero=3x3:int8 block_size=8 -> 3x20

- ops: [onnx.DynamicQuantizeLinear]
  in: {x: X}
  out: {y: X, scale: scalar, zero: scalar}
  dtype: {y: uint8, zero: uint8}
  steps:
    X: |  # the ranks agree on the range; halves are rounded to even
      low = minimum(min(x, X), 0)
      high = maximum(max(x, X), 0)
      scale = select(high == low, 1, (high - low) / 255)
      origin = -low / scale
      above = floor(origin + 0.5)
      zero = select(above - origin == 0.5, 2 * floor(above / 2), above)
      exact = x / scale
      near = floor(exact + 0.5)
      y = minimum(maximum(select(near - exact == 0.5, 2 * floor(near / 2), near) + zero, 0), 255)
  examples: ["x=4x6 -> 4x6:uint8 scalar scalar:uint8", "x=5=[0,255,0.5,1.5,2.5] -> 5:uint8 scalar scalar:uint8"]

- ops: [com.microsoft.GatherBlockQuantized]  # of a table that is quantised along its last dimension
  args: x, ids, scales, zeros?, *, gather_axis == 0, quantize_axis = 1, bits = 4
  covers: x.rank == 2 and quantize_axis % 2 == 1
  let: {width: "x.shape[1] * (8 // bits if x.dtype == uint8 else 1)"}
  in: {x: v packed, ids: I, scales: ~v blocks, zeros: v z}
  sizes: {width: e}
  out: I e
  dtype: scales
  reduce: {v: sum}
  passes: [block_size]
  flops: I e
  samples: [x, scales, zeros]
  steps:
    v: |
      at = select(ids < 0, ids + size(v), ids) - start(v)
      mine = at >= 0 and at < local(v)
      select(mine, call(ids = select(mine, at, 0)), 0)
  examples:
    - x=9x16:uint8=0..256 ids=2x4:int64=-9..9 scales=9x2 block_size=16 -> 2x4x32
    - x=9x32:uint8=0..256 ids=4:int64=0..9 scales=9x2 zeros=9x2:uint8=0..256 block_size=16 bits=8 -> 4x32

# ---- Products
- ops: [onnx.MatMulInteger]
  args: a, b, a_zero?, b_zero?
  in:
    a: k if a.rank == 1 else ~B m k
    b: k if b.rank == 1 else ~B k n
    a_zero: ~m if a_zero.rank < 2 else ~B ~m 1
    b_zero: ~n if b_zero.rank < 2 else ~B 1 ~n
  out: B m n
  dtype: int32
  reduce: {k: sum}
  flops: 2 B m k n
  examples:
    - a=2x4x6:uint8 b=6x5:uint8 a_zero=scalar:uint8 b_zero=5:uint8 -> 2x4x5:int32
    - a=4x6:uint8 b=6x5:int8 -> 4x5:int32
- ops: [onnx.QLinearMatMul]  # k stays whole: the sum is rounded
  args: a, a_scale, a_zero, b, b_scale, b_zero, scale, zero
  in:
    a: k if a.rank == 1 else ~B m k
    b: k if b.rank == 1 else ~B k n
    a_scale: ~m if a_scale.rank < 2 else ~B ~m 1
    a_zero: ~m if a_zero.rank < 2 else ~B ~m 1
    b_scale: ~n if b_scale.rank < 2 else ~B 1 ~n
    b_zero: ~n if b_zero.rank < 2 else ~B 1 ~n
    scale: ~1
    zero: ~1
  out: B m n
  dtype: zero
  flops: 2 B m k n
  examples:
    - a=2x4x6:uint8 a_scale=1=0.5 a_zero=1:uint8 b=6x5:uint8 b_scale=5=0.5..1 b_zero=5:uint8 scale=1=0.25
      zero=1:uint8=128 -> 2x4x5:uint8
- ops: [com.microsoft.QGemm]
  args: a, a_scale, a_zero, b, b_scale, b_zero, bias?, scale?, zero?, *, transA = 0, transB = 0
  in: {a: k m if transA else m k, b: n k if transB else k n, a_scale: ~1, a_zero: ~1, b_scale: ~n, b_zero: ~n,
       bias: ~m ~n, scale: ~1, zero: ~1}
  out: m n
  dtype: zero if zero else float32
  reduce: {k: sum}
  whole: [k if zero]  # then the sum is rounded
  once: [bias]
  passes: [alpha]
  flops: 2 m k n
  examples:
    - a=4x6:uint8 a_scale=scalar a_zero=scalar:uint8 b=5x6:uint8 b_scale=5 b_zero=5:uint8 bias=5:int32 transB=1 -> 4x5
    - a=4x6:uint8 a_scale=scalar=0.5 a_zero=scalar:uint8 b=6x5:uint8 b_scale=scalar=0.5 b_zero=scalar:uint8
      scale=scalar=0.25 zero=scalar:uint8=128 -> 4x5:uint8
- ops: [com.microsoft.MatMulIntegerToFloat]
  args: a, b, a_scale, b_scale, a_zero?, b_zero?, bias?
  in:
    a: k if a.rank == 1 else ~B m k
    b: k if b.rank == 1 else ~B k n
    a_scale: ~1
    b_scale: ~n if b_scale.rank < 2 else ~B 1 ~n
    a_zero: ~1
    b_zero: ~n if b_zero.rank < 2 else ~B 1 ~n
    bias: n
  out: B m n
  dtype: a_scale
  reduce: {k: sum}
  once: [bias]
  flops: 2 B m k n
  examples: ["a=2x4x6:uint8 b=6x5:int8 a_scale=1 b_scale=5 a_zero=1:uint8 b_zero=5:int8 bias=5 -> 2x4x5"]
- ops: [com.microsoft.DynamicQuantizeMatMul]  # the kernel takes its scale from all of a
  args: a, b, b_scale, b_zero?, bias?
  covers: b.rank == 2
  in: {a: A k, b: k n, b_scale: ~n, b_zero: ~n, bias: n}
  out: A n
  whole: [A]
  flops: 2 A k n
  examples: ["a=2x4x6 b=6x5:int8 b_scale=5 b_zero=5:int8 bias=5 -> 2x4x5"]

# Each of n columns has s groups of p blocks of j weights, packed into bytes. A group is the blocks whose zero points
# share a byte. If the blocks do not make whole groups, or the last is short, each rank repacks its own zero points.
- ops: [com.microsoft.MatMulNBits]
  args: a, b, scales, zeros?, g_idx?, bias?, *, K, N, block_size, bits = 4, accuracy_level = 0, weight_prepacked == 0
  covers: b.rank == 3 and min(b.shape) > 0
  let:
    short: K % block_size != 0
    packed: zeros and not is_float(zeros) and bits < 8
    repacks: packed and (short or 8 % bits != 0 or b.shape[1] * bits % 8 != 0)
    group: 8 // bits if packed and not repacks else 1
  in:
    a: M k if short else M (s p j)
    b: n (s p) bytes
    scales: (n s p) if scales.rank == 1 else n (s p)
    zeros: (n z) if repacks and zeros.rank == 1 else n z if repacks else (n s) if zeros.rank == 1 else n s
    g_idx: order
    bias: n
  sizes: {K: k if short else (s p j), N: n, group: p, block_size: j}
  window: {over: k, onto: s, span: block_size, stride: block_size, ceil: 1}
  out: M n
  reduce: {s: sum}
  whole: [s if g_idx]  # it then says which block each weight is in
  once: [bias]
  linear: [a and bias if accuracy_level != 4]  # at level 4 the kernel quantises a
  flops: 2 M n s p j
  steps:
    s if repacks and not g_idx: |
      shift = start(s) * bits % 8
      at = start(s) * bits // 8 + range((local(s) * bits + 7) // 8)
      pairs = cast(take(zeros, at, z), int32) + 256 * cast(take(zeros, minimum(at + 1, size(z) - 1), z), int32)
      own = pairs / pow(2, shift) % 256 if shift else take(zeros, at, z)
      call(zeros = own, K = minimum(K - start(s) * block_size, local(s) * block_size))
    s if short and not g_idx: call(K = minimum(K - start(s) * block_size, local(s) * block_size))
  examples:
    - a=2x3x64 b=6x4x8:uint8=0..256 scales=24 bias=6 K=64 N=6 block_size=16 -> 2x3x6
    - a=3x64 b=6x4x8:uint8=0..256 scales=6x4 zeros=6x2:uint8=0..256 K=64 N=6 block_size=16 -> 3x6
    - a=3x80 b=6x5x8:uint8=0..256 scales=6x5 zeros=6x3:uint8=0..256 K=80 N=6 block_size=16 -> 3x6
    - a=3x40 b=6x3x8:uint8=0..256 scales=18 zeros=12:uint8=0..256 K=40 N=6 block_size=16 -> 3x6
    - a=3x70 b=6x3x16:uint8=0..256 scales=6x3 bias=6 K=70 N=6 block_size=32 accuracy_level=4 -> 3x6
    - a=3x64 b=6x4x8:uint8=0..256 scales=24 zeros=24 K=64 N=6 block_size=16 accuracy_level=1 -> 3x6
    - a=3x64 b=6x4x8:uint8=0..256 scales=6x4 g_idx=64:int32=0..4 K=64 N=6 block_size=16 -> 3x6
    - a=3x96 b=6x6x4:uint8=0..256 scales=6x6 zeros=6x2:uint8=0..256 K=96 N=6 block_size=16 bits=2 -> 3x6
    - a=3x40 b=6x3x16:uint8=0..256 scales=6x3=0..0.1 zeros=6x3:uint8=0..256 K=40 N=6 block_size=16 bits=8 -> 3x6

- ops: [com.microsoft.MatMulBnb4]  # its blocks run through the flat weight, so only r rows together hold whole ones
  args: a, b, peaks, *, K, N, block_size, transB == 1
  let:
    together: block_size // gcd(K, block_size)
    rows: together if N % together == 0 else N
    width: block_size if together == 1 else K
  in: {a: M (s j), b: (n s bytes), peaks: (n s blocks)}
  sizes: {K: (s j), N: (n r), rows: r, width: j}
  out: M (n r)
  reduce: {s: sum}
  whole: [r]
  linear: [a]
  passes: [quant_type, training_mode]
  flops: 2 M n r s j
  examples:
    - a=2x3x48 b=168:uint8=0..256 peaks=21 K=48 N=7 block_size=16 quant_type=1 -> 2x3x7
    - a=3x24 b=72:uint8=0..256 peaks=9 K=24 N=6 block_size=16 quant_type=0 -> 3x6
    - a=3x9 b=23:uint8=0..256 peaks=3 K=9 N=5 block_size=16 quant_type=1 -> 3x5

# ---- Fused layers
- ops: [com.microsoft.QAttention]
  like: com.microsoft.Attention
  args: x, w, bias, x_scale, w_scale, padding?, x_zero?, w_zero?, past?, *, num_heads, past_present_share_buffer == 0
  covers: not padding or padding.rank == 2 or padding.rank == 3 or padding.shape[0] == x.shape[0]
  in: {x: b s i, w: i (3 h d), bias: (3 h d), x_scale: ~1, w_scale: ~(3 h d), padding: ~b P, x_zero: ~1,
       w_zero: ~(3 h d), past: 2 b h p d}
  sizes: {num_heads: h, keys: u}
  dtype: bias
  examples:
    - x=2x5x12:uint8 w=12x48:uint8 bias=48 x_scale=scalar=0.2 w_scale=scalar=0.2 padding=2:int32=1..6
      x_zero=scalar:uint8=2 w_zero=scalar:uint8=2 num_heads=4 -> 2x5x16
    - x=3x2x12:uint8 w=12x72:int8 bias=72 x_scale=1=0.2 w_scale=72=0.1..0.2 x_zero=1:uint8=2 w_zero=72:int8
      past=2x3x4x5x6 num_heads=4 unidirectional=1 -> 3x2x24 2x3x4x7x6

- ops: [com.microsoft.QEmbedLayerNormalization]
  like: com.microsoft.EmbedLayerNormalization
  args: ids, segments?, words, places, kinds?, scale, shift, mask?, words_scale, places_scale, kinds_scale?,
    scale_scale, shift_scale, words_zero, places_zero, kinds_zero?, scale_zero, shift_zero
  in: {ids: b s, segments: b s, words: v n, places: p n, kinds: k n, scale: n, shift: n, mask: b s, words_scale: ~1,
       places_scale: ~1, kinds_scale: ~1, scale_scale: ~1, shift_scale: ~1, words_zero: ~1, places_zero: ~1,
       kinds_zero: ~1, scale_zero: ~1, shift_zero: ~1}
  out: {y: b s n, lengths: b}
  dtype: {y: words_scale, lengths: int32}
  examples:
    - ids=4x5:int32=0..9 segments=4x5:int32=0..2 words=9x6:uint8=0..256 places=7x6:uint8=0..256 kinds=2x6:uint8
      scale=6:uint8 shift=6:uint8 mask=4x5:int32=0..2 words_scale=scalar places_scale=scalar kinds_scale=scalar
      scale_scale=scalar shift_scale=scalar words_zero=scalar:uint8 places_zero=scalar:uint8 kinds_zero=scalar:uint8
      scale_zero=scalar:uint8 shift_zero=scalar:uint8 -> 4x5x6 4:int32

# As MoE, with h groups of j hidden units: as many as fill whole blocks of w2, and whole bytes of it and of the zero
# points. By default, files for CUDA have their weights shuffled for its kernel. That takes only 16-bit floats, so with
# those the experts are split only if the call says that the weights are plain.
- ops: [com.microsoft.QMoE]
  like: com.microsoft.MoE
  args: x, logits, w1, scales1, bias1?, w2, scales2, bias2?, w3?, scales3?, bias3?, zeros1?, zeros2?, zeros3?, mixing?,
    *, k = 1, swiglu_fusion = 0, expert_weight_bits as bits = 4, block_size = 0, quant_type == 'int',
    weights_prepacked = -1
  covers: 8 % bits == 0 and w2.shape[1] == x.shape[-1] and w1.shape[2] * 8 == x.shape[-1] * bits
  let:
    units: w2.shape[2] * 8 // bits
    parts: w1.shape[1] // units
    blocks: parts if swiglu_fusion == 2 else 1
    blocked: scales2.rank == 3 and scales2.shape[2] > 1
    least: maximum(block_size, 1) * (8 // bits if zeros2 else 1) if blocked else 8 // bits
    group: least if units % least == 0 and (block_size > 0 or not blocked) else units
    plain: weights_prepacked == 0 or weights_prepacked < 0 and x.dtype == float32
  in:
    x: b s n if x.rank == 3 else b n
    logits: &routes (b s) e if x.rank == 3 else b e
    w1: e (a h j t) bytes1
    scales1: e (a h j t) Blocks1
    bias1: e (a h j t)
    w2: e n (h bytes2)
    scales2: e n (h blocks2) if blocked else e n One
    bias2: e n
    w3: e (h j) bytes3
    scales3: e (h j) Blocks3
    bias3: e (h j)
    zeros1: e (a h j t) z1 if zeros1.rank == 3 else e (a h z1)
    zeros2: e n (h z2) if blocked else Zeros2
    zeros3: e (h j) z3 if zeros3.rank == 3 else e (h z3)
    mixing: *routes
  sizes: {blocks: a, units: (h j), group: j}
  whole: [n, h if not plain or parts > 1 and not swiglu_fusion]
  passes: [accuracy_level, activation_alpha, activation_beta, activation_type, normalize_routing_weights, swiglu_limit,
           swiglu_limit_after_activation, use_sparse_mixer]
  flops: 2 b s e a h j t n + 2 b s e h j n
  steps:
    h if blocked and bits == 4: |  # with AVX-512, ONNX Runtime 1.24 gives wrong numbers for a single block
      require(shortest(h) * group > block_size)
      call()
  examples:
    - x=4x16 logits=4x3 w1=3x14x16:uint8=0..256 scales1=3x14=0..0.01 bias1=3x14 w2=3x16x7:uint8=0..256
      scales2=3x16=0..0.01 bias2=3x16 k=2 activation_type=swiglu swiglu_fusion=1 bits=8 -> 4x16
    - x=2x2x32 logits=4x3 w1=3x160x16:uint8=0..256 scales1=3x160x2=0..0.1 w2=3x32x40:uint8=0..256 scales2=3x32x5=0..0.1
      k=2 activation_type=swiglu swiglu_fusion=1 block_size=16 normalize_routing_weights=1 -> 2x2x32
    - x=4x32 logits=4x3 w1=3x128x16:uint8=0..256 scales1=3x128x2=0..0.1 w2=3x32x32:uint8=0..256 scales2=3x32x4=0..0.1
      zeros1=3x128x1:uint8=0..256 zeros2=3x32x2:uint8=0..256 k=2 activation_type=swiglu swiglu_fusion=1 block_size=16
      -> 4x32
    - x=4x16 logits=4x3 w1=3x24x8:uint8=0..256 scales1=3x24=0..0.1 w2=3x16x6:uint8=0..256 scales2=3x16=0..0.1
      zeros1=3x12:uint8=0..256 zeros2=3x8:uint8=0..256 k=2 activation_type=swiglu swiglu_fusion=1 -> 4x16
    - x=4x16 logits=4x3 w1=3x14x16:uint8=0..256 scales1=3x14=0..0.01 w2=3x16x7:uint8=0..256 scales2=3x16=0..0.01
      mixing=4x3=0..1 k=2 activation_type=swiglu swiglu_fusion=1 bits=8 -> 4x16

- ops: [com.microsoft.DynamicQuantizeLSTM]  # the kernel takes its scales from the whole batch, so this gives only shapes
  args: x, w, r, bias?, lengths?, first_h?, first_c?, peepholes?, w_scale, w_zero, r_scale, r_zero, *, hidden_size?
  in: {x: s b i, w: d i gates, r: d h gates, bias: d biases, lengths: b, first_h: d b h, first_c: d b h, peepholes: d p,
       w_scale: d W, w_zero: d W, r_scale: d R, r_zero: d R}
  sizes: {hidden_size: h}
  out: {y: s d b h, last_h: d b h, last_c: d b h}
  whole: [s, d, b, h]
  passes: [activation_alpha, activation_beta, activations, clip, direction, input_forget]
  flops: 2 s d b gates i + 2 s d b gates h
  examples:
    - x=3x4x5 w=1x5x8:int8 r=1x2x8:int8 w_scale=1=0.1 w_zero=1:int8=0 r_scale=1=0.1 r_zero=1:int8=0 hidden_size=2
      -> 3x1x4x2 1x4x2 1x4x2

# ---- Convolutions, in g groups of c input and o output channels. Space stays whole.
- ops: [onnx.ConvInteger]
  args: x, w, x_zero?, w_zero?, *, group = 1, auto_pad = 'NOTSET', pads?, strides = 1, dilations = 1
  let:
    padded: x.shape[2:] + (pads[:x.rank - 2] + pads[x.rank - 2:] if pads else 0)
    extents: (padded - dilations * (w.shape[2:] - 1) - 1) // strides + 1
      if auto_pad == 'NOTSET' or auto_pad == 'VALID' else (x.shape[2:] - 1) // strides + 1
  in: {x: n (g c) S, w: (g o) c K, x_zero: ~1, w_zero: ~(g o)}
  sizes: {group: g, extents: O}
  out: n (g o) O
  dtype: int32
  reduce: {c: sum}
  passes: [kernel_shape]
  flops: 2 n g o c K O
  examples:
    - x=2x4x7x6:uint8 w=6x2x3x3:uint8 x_zero=scalar:uint8 group=2 pads=[1,0,2,1] strides=[2,1] -> 2x6x4x5:int32
    - x=2x4x7:uint8 w=3x4x3:uint8 auto_pad=SAME_UPPER strides=[2] -> 2x3x4:int32
- ops: [onnx.QLinearConv]
  like: onnx.ConvInteger
  args: x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, bias?,
    *, group = 1, auto_pad = 'NOTSET', pads?, strides = 1, dilations = 1
  in: {x: n (g c) S, w: (g o) c K, x_scale: ~1, x_zero: ~1, w_scale: ~(g o), w_zero: ~(g o), scale: ~1, zero: ~1,
       bias: (g o)}
  dtype: zero
  reduce:
  examples:
    - x=2x4x7x6:uint8 x_scale=scalar=0.5 x_zero=scalar:uint8 w=6x2x3x3:uint8 w_scale=6=0.5..1 w_zero=6:uint8=2
      scale=scalar=0.5 zero=scalar:uint8=128 bias=6:int32 group=2 dilations=[2,1] -> 2x6x3x4:uint8
- ops: [com.microsoft.QLinearConv]
  like: onnx.QLinearConv
  args: x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, bias?,
    *, group = 1, auto_pad = 'NOTSET', pads?, strides = 1, dilations = 1, channels_last = 0
  let:
    space: x.shape[1:-1] if channels_last else x.shape[2:]
    padded: space + (pads[:x.rank - 2] + pads[x.rank - 2:] if pads else 0)
    extents: (padded - dilations * (w.shape[2:] - 1) - 1) // strides + 1
      if auto_pad == 'NOTSET' or auto_pad == 'VALID' else (space - 1) // strides + 1
  in: {x: n S (g c) if channels_last else n (g c) S, w: (g o) c K, x_scale: ~1, x_zero: ~1, w_scale: ~(g o),
       w_zero: ~(g o), scale: ~1, zero: ~1, bias: (g o)}
  out: n O (g o) if channels_last else n (g o) O
  examples:
    - x=2x7x5x4:uint8 x_scale=scalar=0.5 x_zero=scalar:uint8 w=6x2x3x3:uint8 w_scale=6=0.5..1 w_zero=6:uint8=2
      scale=scalar=0.5 zero=scalar:uint8=128 group=2 pads=[1,0,1,0] channels_last=1 -> 2x7x3x6:uint8

# ---- Element by element
- ops: [com.microsoft.QLinearAdd, com.microsoft.QLinearMul]
  args: a, a_scale, a_zero?, b, b_scale, b_zero?, scale, zero?
  in: {a: ~B, b: ~B, a_scale: ~1, a_zero: ~1, b_scale: ~1, b_zero: ~1, scale: ~1, zero: ~1}
  out: B
  examples:
    - a=4x1x6:uint8 a_scale=scalar=0.5 a_zero=scalar:uint8 b=5x6:uint8 b_scale=scalar=0.25 b_zero=scalar:uint8
      scale=scalar=0.125 zero=scalar:uint8=100 -> 4x5x6:uint8
- ops: [com.microsoft.QLinearLeakyRelu, com.microsoft.QLinearSigmoid]
  args: x, x_scale, x_zero?, scale, zero?
  in: {x: B, x_scale: ~1, x_zero: ~1, scale: ~1, zero: ~1}
  out: B
  passes: [alpha]
  examples: ["x=4x6:uint8 x_scale=scalar=0.5 x_zero=scalar:uint8=2 scale=scalar=0.01 zero=scalar:uint8 -> 4x6:uint8"]
- ops: [com.microsoft.QLinearWhere]
  in: {condition: ~B, a: ~B, a_scale: ~1, a_zero: ~1, b: ~B, b_scale: ~1, b_zero: ~1, scale: ~1, zero: ~1}
  out: B
  dtype: a
  examples:
    - condition=4x1:bool a=4x6:uint8 a_scale=scalar=0.5 a_zero=scalar:uint8 b=6:uint8 b_scale=scalar=0.25
      b_zero=scalar:uint8 scale=scalar=0.125 zero=scalar:uint8=100 -> 4x6:uint8

# ---- Along some dimensions, which stay whole
- ops: [com.microsoft.QLinearSoftmax]
  args: x, x_scale, x_zero?, scale, zero, *, axis = -1, opset as version
  in: {x: A s@axis B, x_scale: ~1, x_zero: ~1, scale: ~1, zero: ~1}
  out: A s B
  whole: [s, B if version < 13]
  examples:
    - x=4x5x6:uint8 x_scale=scalar=0.5 scale=scalar=0.004 zero=scalar:uint8=0 axis=1 version=13 -> 4x5x6:uint8
    - x=4x5x6:uint8 x_scale=scalar=0.5 scale=scalar=0.004 zero=scalar:uint8=0 axis=1 version=11 -> 4x5x6:uint8
- ops: [com.microsoft.QLinearAveragePool]
  args: x, x_scale, x_zero?, scale, zero?,
    *, kernel_shape, strides = 1, pads?, auto_pad = 'NOTSET', channels_last = 0, ceil_mode == 0
  let:
    space: x.shape[1:-1] if channels_last else x.shape[2:]
    padded: space + (pads[:x.rank - 2] + pads[x.rank - 2:] if pads else 0)
    extents: (space - 1) // strides + 1 if auto_pad == 'SAME_UPPER' or auto_pad == 'SAME_LOWER'
      else (padded - kernel_shape) // strides + 1
  in: {x: n S c if channels_last else n c S, x_scale: ~1, x_zero: ~1, scale: ~1, zero: ~1}
  sizes: {extents: O}
  out: n O c if channels_last else n c O
  passes: [count_include_pad]
  examples:
    - x=2x3x7x6:uint8 x_scale=scalar=0.5 x_zero=scalar:uint8 scale=scalar=0.1 zero=scalar:uint8=128 kernel_shape=[3,2]
      strides=[2,1] pads=[1,0,1,1] -> 2x3x4x6:uint8
    - x=2x7x6x3:uint8 x_scale=scalar=0.5 x_zero=scalar:uint8 scale=scalar=0.1 zero=scalar:uint8=128 kernel_shape=[3,2]
      strides=[2,2] auto_pad=SAME_UPPER channels_last=1 -> 2x4x3x3:uint8
- ops: [com.microsoft.NhwcMaxPool]
  like: com.microsoft.QLinearAveragePool
  args: x, *, kernel_shape, strides = 1, pads?, auto_pad = 'NOTSET', channels_last == 1, ceil_mode == 0, dilations = 1
  covers: max([dilations]) == 1
  in: {x: n S c}
  examples: ["x=2x7x6x3:uint8 kernel_shape=[3,2] strides=[2,1] pads=[1,0,1,1] -> 2x4x6x3:uint8"]
- ops: [com.microsoft.QLinearGlobalAveragePool]
  like: com.microsoft.QLinearSigmoid
  args: x, x_scale, x_zero, scale, zero, *, channels_last = 0
  in: {x: n S c if channels_last else n c S, x_scale: ~1, x_zero: ~1, scale: ~1, zero: ~1}
  out: n ones(S) c if channels_last else n c ones(S)
  examples:
    - x=2x3x4x5:uint8 x_scale=scalar=0.5 x_zero=scalar:uint8 scale=scalar=0.01 zero=scalar:uint8=128
    - x=2x3x4x5:uint8 x_scale=scalar=0.5 x_zero=scalar:uint8 scale=scalar=0.01 zero=scalar:uint8=128 channels_last=1

# ==== MindSpore's
- ops: [mindspore.Quant]
  in: {x: B}
  out: B
  dtype: int8
  passes: [offset, round_mode, scale, sqrt_mode]
  examples: ["x=4x6 scale=2.0 offset=1.0 -> 4x6:int8"]
- ops: [mindspore.QuantV2]
  args: x, scale, offset?, *, dst_type == int8
  in: {x: B c, scale: ~c, offset: ~c}
  out: B c
  dtype: int8
  passes: [rounding_mode, sqrt_mode]
  examples: ["x=4x6 scale=6 offset=6 -> 4x6:int8"]
- ops: [mindspore.AntiQuant]
  like: mindspore.QuantV2
  args: x, scale, offset?, *, dtype as to = float16
  covers: x.dtype == int8
  dtype: to
  examples: ["x=4x6:int8 scale=6 offset=6 -> 4x6:float16"]
- ops: [mindspore.DynamicQuantExt]  # one scale for each row
  args: x, smooth?
  in: {x: B c, smooth: c}
  out: {y: B c, scale: B}
  dtype: {y: int8, scale: float32}
  whole: [c]
  examples: ["x=4x6:float16 smooth=6:float16 -> 4x6:int8 4"]
- ops: [mindspore.FakeQuantPerLayer]
  args: x, low, high, *, training = 1
  in: {x: B, low: ~1, high: ~1}
  out: B
  passes: [ema, ema_decay, narrow_range, num_bits, quant_delay, symmetric]
  examples: ["x=4x6 low=1=-2 high=1=2"]
- ops: [mindspore.FakeQuantPerChannel]
  like: mindspore.FakeQuantPerLayer
  args: x, low, high, *, channel_axis = 1, training = 1
  covers: x.rank > 1
  in: {x: A c@channel_axis B, low: c, high: c}
  out: A c B
  examples: ["x=4x6 low=6=-2 high=6=2"]
- ops: [mindspore.MinMaxUpdatePerChannel]
  args: x, low, high, *, channel_axis = 1
  covers: x.rank > 1
  in: {x: A c@channel_axis B, low: c, high: c}
  out: {new_low: c, new_high: c}
  passes: [ema, ema_decay]
  examples: ["x=4x6 low=6=-2 high=6=2"]
- ops: [mindspore.MinMaxUpdatePerLayer]  # the new bounds grow with the extremes, so the ranks' combine
  in: {x: X, low: 1, high: 1}
  out: {new_low: 1, new_high: 1}
  passes: [ema, ema_decay]
  steps:
    X: |
      own_low, own_high = call()
      new_low = min(own_low, X)
      new_high = max(own_high, X)
  examples: ["x=4x6 low=1=-2 high=1=2"]
- ops: [mindspore.QuantBatchMatmul]  # k stays whole: the sum is rounded
  args: a, b, scale, offset?, bias?, row_scale?, *, transpose_x1 = 0, transpose_x2 = 0, dtype as to = float16
  covers: a.dtype == int8 and b.dtype == int8 and (not bias or bias.rank == 1) and (not row_scale or a.rank == 2)
  in:
    a: ~B k m if transpose_x1 else ~B m k
    b: ~B n k if transpose_x2 else ~B k n
    scale: ~n
    offset: ~n
    bias: n
    row_scale: m
  out: B m n
  dtype: to
  flops: 2 B m k n
  examples: ["a=4x6:int8 b=6x5:int8 scale=5 -> 4x5:float16"]
- ops: [mindspore.WeightQuantBatchMatmul]  # with one scale for each column
  args: a, b, scale, offset?, requantise?, shift?, bias?,
    *, transpose_x = 0, transpose_weight = 0, antiquant_group_size == 0
  covers: a.rank == 2 and b.dtype == int8 and scale.rank == 1 and not requantise
  in:
    a: k m if transpose_x else m k
    b: n k if transpose_weight else k n
    scale: ~n
    offset: ~n
    requantise: R
    shift: S
    bias: ~1 n
  out: m n
  reduce: {k: sum}
  once: [bias]
  flops: 2 m k n
  examples: ["a=4x6:float16 b=6x5:int8 scale=5:float16 -> 4x5:float16"]
