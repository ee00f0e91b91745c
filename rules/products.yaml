# Matrix products and attention. Splitting k leaves each rank a pending sum.

- ops: [onnx.MatMul]
  in: {a: k if a.rank == 1 else ~B m k, b: k if b.rank == 1 else ~B k n}
  out: B m n
  reduce: {k: sum}
  linear: [a, b]
  flops: 2 B m k n
  value: sum(a * b, k)
  examples: ["a=2x1x4x6 b=3x6x5 -> 2x3x4x5", "a=6 b=3x6x5 -> 3x5", "a=4x6 b=6 -> 4"]
- ops: [mindspore.MatMul, mindspore.BatchMatMul]
  like: onnx.MatMul
  args: a, b, transpose_a = 0, transpose_b = 0
  in: {a: ~B k m if transpose_a else ~B m k, b: ~B n k if transpose_b else ~B k n}
  counts: {matrix: B m k n, unit_dims: unmapped}
  examples: ["a=4x6 b=6x5 -> 4x5", "a=6x4 b=5x6 transpose_a=1 transpose_b=1 -> 4x5"]

- ops: [com.microsoft.FusedMatMul]
  like: mindspore.MatMul
  args: a, b, *, transA as transpose_a = 0, transB as transpose_b = 0, transBatchA == 0, transBatchB == 0
  covers: a.rank > 1 and b.rank > 1
  passes: [alpha]
  value:
  examples: ["a=2x4x6 b=6x5 alpha=0.5 -> 2x4x5", "a=3x6x4 b=3x5x6 transpose_a=1 transpose_b=1 -> 3x4x5"]

- ops: [com.microsoft.TransposeMatMul]
  like: com.microsoft.FusedMatMul
  args: a, b, *, transA as transpose_a = 0, transB as transpose_b = 0

- ops: [onnx.Gemm]
  args: a, b, bias?, *, transA = 0, transB = 0, alpha = 1.0, beta = 1.0
  in: {a: k m if transA else m k, b: n k if transB else k n, bias: ~m ~n}
  out: m n
  reduce: {k: sum}
  once: [bias]  # or the sum over k would hold one bias for each rank
  linear: [a and bias, b and bias]
  flops: 2 m k n
  value: alpha * sum(a * b, k) + (beta * bias if bias else 0)
  examples: ["a=4x6 b=6x5 bias=5 beta=2.0 -> 4x5", "a=6x4 b=5x6 transA=1 transB=1 -> 4x5"]

- ops: [com.microsoft.FusedGemm]
  like: onnx.Gemm
  reduce:
  linear: []
  passes: [activation, activation_alpha, activation_beta, activation_gamma]
  value:
  examples: ["a=4x6 b=5x6 bias=5 transB=1 activation=Relu -> 4x5"]

- ops: [onnx.Det]
  in: {x: B n n}
  out: B
  flops: B n n n
  examples: ["x=4x5x3x3 -> 4x5"]

- ops: [onnx.Attention]  # h key heads, each shared by g query heads; s queries; t new keys after p cached ones
  args: q, k, v, mask?, past_k?, past_v?, used?,
    *, is_causal = 0, q_num_heads?, kv_num_heads?, left_window_size = -1, right_window_size = -1
  let:
    keys: k.shape[-2] + (past_k.shape[2] if past_k else 0)
    windowed: left_window_size >= 0 or right_window_size >= 0
  in:
    q: b s (h g d) if q.rank == 3 else b (h g) s d
    k: b t (h d) if k.rank == 3 else b h t d
    v: b t (h e) if v.rank == 3 else b h t e
    mask: ~b ~(h g) ~s ~t if not past_k and mask.shape[-1] == keys else ~b ~(h g) ~s masked
    past_k: b h p d
    past_v: b h p e
    used: b
  sizes: {q_num_heads: (h g), kv_num_heads: h, keys: u}
  out:
    y: b s (h g e) if q.rank == 3 else b (h g) s e
    present_k: b h u d
    present_v: b h u e
    scores: b (h g) s u
  whole: [t, d, s if is_causal or windowed]
  passes: [qk_matmul_output_mode, scale, softcap, softmax_precision]
  flops: 2 b h g s u d + 2 b h g s u e
  density: 0.5 if is_causal and size(s) == size(u) else 1
  kernel: attention
  saves: [q, k, v, out]
  backward_flops: 2.5
  paired: {factor: t, with: s, by: ring, if: not mask and not past_k and not used and not windowed}
  steps:
    s if is_causal and not used and not windowed: |  # the kernel would count queries from the shard's first
      require(not mask or mask.shape[-1] == keys)
      key = iota(t) if not past_k else iota(masked) if mask else iota(u)
      seen = iota(s) + (keys - size(t)) - key >= 0
      both = seen if not mask else select(seen, mask, -inf) if is_float(mask) else seen and mask
      call(mask = both, is_causal = 0)
    g e if past_k: call()  # the ranks then hold copies of the caches that lack these
  examples:
    - q=2x4x5x8 k=2x2x7x8 v=2x2x7x6 mask=5x7 -> 2x4x5x6
    - q=2x5x32 k=2x5x16 v=2x5x12 q_num_heads=4 kv_num_heads=2 is_causal=1 -> 2x5x24
    - q=2x4x3x8 k=2x2x3x8 v=2x2x3x6 mask=2x1x3x7 past_k=2x2x4x8 past_v=2x2x4x6 is_causal=1 -> 2x4x3x6 2x2x7x8 2x2x7x6
    - q=2x4x3x8 k=2x2x7x8 v=2x2x7x6 used=2:int64=[7,4] -> 2x4x3x6
    - q=2x4x3x8 k=2x2x7x8 v=2x2x7x6 used=2:int64=[5,7] is_causal=1 -> 2x4x3x6
    - q=2x4x5x8 k=2x2x5x8 v=2x2x5x6 left_window_size=1 right_window_size=2 -> 2x4x5x6

- ops: [onnx.RotaryEmbedding]
  args: x, cos, sin, positions?, *, num_heads?
  in:
    x: b s (h d) if x.rank == 3 else b h s d
    cos: p r if positions else b s r
    sin: p r if positions else b s r
    positions: b s if positions.rank == 2 else 1
  sizes: {num_heads: h if x.rank == 3 else unused}
  out: same(x)
  whole: [d, b s if positions and positions.rank < 2]
  linear: [x]
  passes: [interleaved, rotary_embedding_dim]
  examples: ["x=2x4x3x8 cos=2x3x4 sin=2x3x4 -> 2x4x3x8",
             "x=2x3x32 cos=9x4 sin=9x4 positions=2x3:int64=0..9 num_heads=4 -> 2x3x32"]
- ops: [com.microsoft.RotaryEmbedding]  # without num_heads, a head is as wide as the tables say
  args: x, positions, cos, sin, *, num_heads = 0, rotary_embedding_dim as rotated = 0, is_packed_batching == 0
  let: {width: "x.shape[-1] if x.rank == 4 else x.shape[-1] // num_heads if num_heads else 2 * cos.shape[1]"}
  covers: 2 * cos.shape[1] == (rotated if rotated else width)
  in:
    x: b s (h d) if x.rank == 3 else b h s d
    positions: b s if positions.rank == 2 else ~1
    cos: p r
    sin: p r
  sizes: {width: d, num_heads: h if x.rank == 3 and num_heads else unused}
  out: same(x)
  whole: [d, s if positions.rank < 2]  # one position is that of the first token
  linear: [x]
  passes: [interleaved, scale]
  examples:
    - x=2x3x32 positions=2x3:int64=0..9 cos=9x4 sin=9x4 -> 2x3x32
    - x=2x3x32 positions=1:int64=2 cos=9x2 sin=9x2 num_heads=4 rotated=4 -> 2x3x32
    - x=2x4x3x8 positions=2x3:int64=0..9 cos=9x4 sin=9x4 -> 2x4x3x8

- ops: [com.microsoft.MRotaryEmbedding]  # a token has a position in time, in height and in width
  like: com.microsoft.RotaryEmbedding
  in: {x: b s (h d) if x.rank == 3 else b h s d, positions: 3 b s, cos: p r, sin: p r}
  passes: [interleaved, mrope_layout, mrope_section, scale]
  examples: ["x=2x5x32 positions=3x2x5:int64=0..9 cos=9x4 sin=9x4 mrope_section=[2,1,1] num_heads=4 -> 2x5x32"]

- ops: [com.microsoft.MultiHeadAttention]  # with `held`, the cache has a fixed size, and that much of it is in use
  args: q, k, v, bias?, padding?, mask?, past_k?, past_v?, held?, beams?, *, num_heads, unidirectional = 0
  covers: q.rank == 3 and k.rank == v.rank and (not padding or padding.rank > 1 or padding.shape[0] == q.shape[0])
  let:
    keys: k.shape[-2] if not past_k else past_k.shape[2] if held else past_k.shape[2] + k.shape[-2]
    attended: -1 if held else keys
    alike: k.rank == 3 and v.shape[2] == q.shape[2]
  in:
    q: b s (h d)
    k: b t (h d) if k.rank == 3 else b h t d
    v: b t (h e) if v.rank == 3 else b h t e
    bias: (3 h d) if alike else biases
    padding: b if padding.rank == 1 else b padded if padding.rank == 2 else b s padded
    mask: ~b ~h s masked
    past_k: b h p d
    past_v: b h p e
    held: ~1
    beams: Beams
  sizes: {num_heads: h, keys: u, attended: w}
  out: {y: b s (h e), present_k: b h u d, present_v: b h u e, scores: b h s w}
  whole: [t, d, e if bias or past_k or k.rank == 4, s if unidirectional, h if bias and not alike, b if beams]
  passes: [mask_filter_value, scale]
  flops: 2 b h s u d + 2 b h s u e
  density: 0.5 if unidirectional and size(s) == size(u) else 1
  kernel: attention
  saves: [q, k, v, out]
  backward_flops: 2.5
  examples:
    - q=2x5x32 k=2x7x32 v=2x7x24 padding=2x7:int32=0..2 mask=1x4x5x7 num_heads=4 -> 2x5x24
    - q=2x3x32 k=2x3x32 v=2x3x32 bias=96 past_k=2x4x5x8 past_v=2x4x5x8 num_heads=4 unidirectional=1
      -> 2x3x32 2x4x8x8 2x4x8x8
    - q=2x3x32 k=2x5x32 v=2x5x32 num_heads=4 -> 2x3x32 2x4x5x8 2x4x5x8 2x4x3x5
    - q=2x3x32 k=2x4x5x8 v=2x4x5x8 num_heads=4 -> 2x3x32
- ops: [com.microsoft.DecoderMaskedMultiHeadAttention]  # for one token
  like: com.microsoft.MultiHeadAttention
  args: q, k?, v?, padding?, mask?, past_k?, past_v?, held?, beam_width?, beams?, bias?,
    *, num_heads, unidirectional = 0
  covers: k and v and k.rank == v.rank and (not padding or padding.rank == 2)
  passes: [mask_filter_value, output_qk, past_present_share_buffer, scale]
  examples:
    - q=3x1x128 k=3x4x5x32 v=3x4x5x32 num_heads=4 -> 3x1x128
    - q=3x1x128 k=3x1x128 v=3x1x128 past_k=3x4x5x32 past_v=3x4x5x32 held=1:int32=4 bias=384 num_heads=4
      past_present_share_buffer=1 -> 3x1x128 3x4x5x32 3x4x5x32

- ops: [com.microsoft.Attention]  # with its projections, of equal widths
  args: x, w, bias?, padding?, past?, mask?, *, num_heads, qkv_hidden_sizes as widths?, past_present_share_buffer == 0
  covers: (not padding or padding.rank == 2 or padding.rank == 3 or padding.shape[0] == x.shape[0])
    and (not widths or min(widths) == max(widths))
  let: {keys: "x.shape[1] + (past.shape[3] if past else 0)"}
  in:
    x: b s i
    w: i (3 h d)
    bias: (3 h d)
    padding: ~b P
    past: 2 b h p d
    mask: ~b ~h s masked
  sizes: {num_heads: h, widths: (h d) (h d) (h d), keys: u}
  out: {y: b s (h d), present: 2 b h u d}
  whole: [s, d]
  passes: [do_rotary, mask_filter_value, rotary_embedding_dim, scale, unidirectional]
  flops: 6 b s i h d + 4 b h s u d
  kernel: attention
  saves: [x, w, out]
  examples:
    - x=2x5x12 w=12x48 bias=48 padding=2x5:int32=0..2 num_heads=4 -> 2x5x16
    - x=2x5x12 w=12x48 bias=48 mask=2x4x5x5 num_heads=4 widths=[16,16,16] unidirectional=1 -> 2x5x16
    - x=3x2x12 w=12x72 bias=72 padding=3x7:int32=1 past=2x3x4x5x6 num_heads=4 unidirectional=1 -> 3x2x24 2x3x4x7x6

# h key heads, each shared by g query heads. Without k and v, q is packed: it has all the c heads, the queries' first.
# No layout gives a rank its own heads of that unless g is 1, so each rank is given all, and picks its own out.
- ops: [com.microsoft.GroupQueryAttention]
  args: q, k?, v?, past_k?, past_v?, lengths, total, cos?, sin?, positions?, mask?, sinks?, k_scale?, v_scale?, q_norm?,
    k_norm?, query_lengths?, *, num_heads, kv_num_heads, sliding_window_cache = 0
  covers: past_k or not (k_scale or sliding_window_cache)
  let:
    attended: max(total) if known(total) else -1
    cached: past_k.shape[2] if sliding_window_cache else attended if not past_k or not known(total)
      else maximum(attended, past_k.shape[2])
    all_heads: num_heads + 2 * kv_num_heads
    sliced: not k and num_heads != kv_num_heads
  in:
    q: b s (h g d) if k else b s (c d) if sliced else b s (3 h d)
    k: b t (h d)
    v: b t (h d)
    past_k: b h p e  # a cache of 4 bits is half as wide
    past_v: b h p e
    lengths: b One
    cos: table r
    sin: table r
    positions: Positions
    mask: ~b ~(h g) s masked
    sinks: (h g)
    k_scale: ~1 ~h ~1 ~d if k_scale.rank > 2 else h d if k_scale.rank == 2 else ~(h d)
    v_scale: ~1 ~h ~1 ~d if v_scale.rank > 2 else h d if v_scale.rank == 2 else ~(h d)
    q_norm: d
    k_norm: d
    query_lengths: b
  sizes: {num_heads: (h g), kv_num_heads: h, cached: u, attended: w, all_heads: c}
  out:
    y: b s (h g d)
    present_k: &cache b h u e if past_k else b h u d
    present_v: *cache
    scores: b (h g) s w
  dtype: {present_k: past_k, present_v: past_v}
  whole: [s, d, e, b if positions]  # for a prompt, the kernel may read only the first row's positions
  passes: [causal, do_rotary, k_norm_epsilon, k_quant_type, kv_cache_bit_width, local_window_size, q_norm_epsilon,
           qk_norm_epsilon, qk_output, rotary_interleaved, scale, smooth_softmax, softcap, v_quant_type]
  flops: 4 b h g s u d
  density: 0.5 if size(s) == size(u) else 1
  kernel: attention
  saves: [q, k, v, out]
  backward_flops: 2.5
  steps:
    h g if sliced: |
      n = range(local(h) * local(g))
      queries = (start(h) + n // maximum(local(g), 1)) * size(g) + start(g) + n % maximum(local(g), 1)
      keys = num_heads + start(h) + range(local(h))
      call(q = take(q, [queries, keys, keys + kv_num_heads], c))
    g: call()  # ranks that share a key head hold copies of its cache
  examples:
    - q=2x5x96 k=2x5x32 v=2x5x32 lengths=2:int32=4 total=5 num_heads=6 kv_num_heads=2 -> 2x5x96 2x2x5x16 2x2x5x16
    - q=2x1x96 k=2x1x32 v=2x1x32 past_k=2x2x4x16 past_v=2x2x4x16 lengths=2:int32=4 total=5 cos=9x8 sin=9x8 do_rotary=1
      mask=2x6x1x5 sinks=6 num_heads=6 kv_num_heads=2 -> 2x1x96 2x2x5x16 2x2x5x16
    - q=2x1x192 past_k=2x3x4x16 past_v=2x3x4x16 lengths=2:int32=4 total=5 cos=9x8 sin=9x8 do_rotary=1 sinks=6
      num_heads=6 kv_num_heads=3 qk_output=2 -> 2x1x96 2x3x5x16 2x3x5x16 2x6x1x5
    - q=2x3x64 lengths=2:int32=2 total=3 num_heads=4 kv_num_heads=2 local_window_size=2 -> 2x3x32 2x2x3x8 2x2x3x8
    - q=2x3x96 lengths=2:int32=2 total=3 num_heads=4 kv_num_heads=4 -> 2x3x32 2x4x3x8 2x4x3x8
    - q=2x1x128 past_k=2x2x4x16:int8 past_v=2x2x4x16:int8 lengths=2:int32=4 total=5 k_scale=1x2x1x16=0.05..0.1
      v_scale=1=0.1 k_quant_type=PER_CHANNEL v_quant_type=PER_TENSOR kv_cache_bit_width=8 num_heads=4 kv_num_heads=2
      -> 2x1x64 2x2x5x16:int8 2x2x5x16:int8
    - q=2x1x64 past_k=2x2x4x8 past_v=2x2x4x8 lengths=2:int32=6 total=7 sliding_window_cache=1 local_window_size=4
      num_heads=4 kv_num_heads=2 -> 2x1x32 2x2x4x8 2x2x4x8
    - q=2x3x64 past_k=2x2x7x8 past_v=2x2x7x8 lengths=2:int32=6 total=7 query_lengths=2:int32=3 num_heads=4
      kv_num_heads=2 -> 2x3x32 2x2x7x8 2x2x7x8

# Each token is sent to the best k of e experts with h hidden units. A gate has weights of its own, w3, or shares w1:
# there it takes every second row, or the first half. Older files label the weights' dimensions in another order than
# they are stored in, and are not covered.
- ops: [com.microsoft.MoE]
  args: x, logits, w1, bias1?, w2, bias2?, w3?, bias3?, *, k = 1, swiglu_fusion = 0
  covers: w2.shape[1] == x.shape[-1] and w1.shape[2] == x.shape[-1]
  let:
    parts: w1.shape[1] // w2.shape[2]
    blocks: parts if swiglu_fusion == 2 else 1
  in: {x: b s n if x.rank == 3 else b n, logits: (b s) e if x.rank == 3 else b e, w1: e (a h t) n, bias1: e (a h t),
       w2: e n h, bias2: e n, w3: e h n, bias3: e h}
  sizes: {blocks: a}
  out: same(x)
  whole: [n, h if parts > 1 and not swiglu_fusion]  # nothing then says where the gate lies
  reduce: {h: sum}
  once: [bias2]
  passes: [activation_alpha, activation_beta, activation_type, normalize_routing_weights, swiglu_limit,
           swiglu_limit_after_activation, use_sparse_mixer]
  flops: 2 b s e a h t n + 2 b s e h n
  density: minimum(k / size(e), 1)
  kernel: product
  examples:
    - x=4x3x6 logits=12x5 w1=5x8x6 bias1=5x8 w2=5x6x8 bias2=5x6 k=2 activation_type=gelu -> 4x3x6
    - x=4x6 logits=4x3 w1=3x14x6 bias1=3x14 w2=3x6x7 bias2=3x6 k=2 activation_type=swiglu swiglu_fusion=1
      normalize_routing_weights=1 activation_alpha=1.702 activation_beta=1.0 swiglu_limit=2.0 -> 4x6
    - x=4x6 logits=4x3 w1=3x14x6 w2=3x6x7 k=2 activation_type=swiglu swiglu_fusion=2 -> 4x6
    - x=4x6 logits=4x3 w1=3x7x6 w2=3x6x7 w3=3x7x6 k=2 activation_type=silu -> 4x6

# ==== PyTorch's and MindSpore's
- ops: [aten.bmm.default, aten.dot.default, aten.matmul.default, aten.mm.default, aten.mv.default,
        mindspore.BatchMatMulExt, mindspore.MatMulExt]
  like: onnx.MatMul
  examples: ["a=4x6 b=6x5 -> 4x5", "a=3x4x6 b=3x6x5 -> 3x4x5", "a=2x1x4x6 b=3x6x5 -> 2x3x4x5", "a=4x6 b=6 -> 4",
             "a=6 b=6 -> scalar"]
- ops: [aten.outer.default, mindspore.Outer]
  in: {a: m, b: n}
  out: m n
  dtype: promoted(a, b)
  linear: [a, b]
  examples: ["a=4 b=6 -> 4x6"]
- ops: [aten.linear.default]
  args: a, b, bias?
  in: {a: M k, b: k if b.rank == 1 else n k, bias: ~M ~n if b.rank > 1 else ~M}
  out: M n
  reduce: {k: sum}
  once: [bias]
  linear: [a and bias, b and bias]
  flops: 2 M k n
  examples: ["a=2x4x6 b=5x6 bias=5 -> 2x4x5", "a=4x6 b=5x6 -> 4x5", "a=4x6 b=6 -> 4"]
- ops: [aten.addmm.default, aten.baddbmm.default]
  like: aten.linear.default
  args: bias, a, b
  in: {a: B m k, b: B k n, bias: ~B ~m ~n}
  out: B m n
  passes: [alpha, beta]
  flops: 2 B m k n
  examples: ["bias=5 a=4x6 b=6x5 beta=2 alpha=0.5 -> 4x5", "bias=3x1x5 a=3x4x6 b=3x6x5 -> 3x4x5"]
- ops: [mindspore.TensorDot]
  args: a, b, *, axes
  covers: axes.rank == 0
  in: {a: "M K#axes", b: K N}
  out: M N
  reduce: {K: sum}
  linear: [a, b]
  flops: 2 M K N
  examples: ["a=4x3x6 b=3x6x5 axes=2 -> 4x5"]

- ops: [aten._scaled_mm.default]  # a and b are of 8-bit floats, with one scale each, or one for each row and column
  args: a, b, a_scale, b_scale, bias?, *, out_dtype as to?
  let: {row: 16, column: 16}  # the kernel takes multiples of 16
  covers: max(b.shape % 16) == 0 and (a_scale.rank < 2 or a_scale.shape[1] == 1 and b_scale.shape[0] == 1)
  in: {a: m (k u), b: (k u) (n w), a_scale: ~m ~1 if a_scale.rank == 2 else ~1, b_scale: ~1 ~(n w), bias: (n w)}
  sizes: {row: u, column: w}
  out: m (n w)
  dtype: to
  reduce: {k: sum}
  whole: [u, w, k if not to or bits(to) < 16]
  once: [bias]
  passes: [use_fast_accum]
  flops: 2 m k u n w
  examples: ["a=4x32:float8e4m3fn b=32x48:float8e4m3fn a_scale=scalar b_scale=scalar bias=48 to=float32 -> 4x48"]

# The rows up to each of `ends` meet one of e experts. The kernel leaves later rows uninitialised, in the result and in
# the gradient of a, so both are masked.
- ops: [aten._grouped_mm.default]
  args: a, b, ends, *, out_dtype as to?
  let: {row: 128 // bits(a), column: row}  # the kernel takes strides of whole 16 bytes
  covers: a.rank == 2 and b.rank == 3 and max(b.shape[1:] % row) == 0
  in: {a: m (k u), b: e (k u) (n w), ends: e}
  sizes: {row: u, column: w}
  out: m (n w)
  dtype: to
  reduce: {k: sum, e: sum}
  whole: [u, w]
  linear: [a, b]
  flops: 2 m k u n w
  steps:
    m: call(ends = minimum(maximum(ends - start(m), 0), local(m)))
    m e: |  # a rank's first expert also takes the rows of earlier ranks' experts, which are then dropped
      expert = sum(cast(ends <= iota(m), int32), e) - start(e)
      mine = expert >= 0 and expert < local(e)
      rows = call(a = select(mine, a, 0), ends = minimum(maximum(ends - start(m), 0), local(m)))
      select(mine, rows, 0)
  examples: ["a=10x8 b=3x8x12 ends=3:int32=[3,4,10] -> 10x12"]
- ops: [transformers.grouped_mm_fallback.default]
  like: aten._grouped_mm.default
  let: {row: 1, column: 1}
  examples: ["a=10x7 b=4x7x6 ends=4:int32=[3,3,4,9] -> 10x6"]

# The PyTorch host's operator for a layer of e routed experts with h hidden units, of which each of t tokens chooses k.
# `numbers` tells a rank which experts it holds. The last two outputs stand for what the backward pass keeps.
- ops: [shardwright.experts.default]
  args: x, choices, scores, numbers, up, down, up_bias?, down_bias?, *, parts = 2, interleaved = 0, transposed = 0
  let: {blocks: 1 if interleaved else parts, turns: parts if interleaved else 1}
  in: {x: t n, choices: t k, scores: t k, numbers: e, up: e n (a h b) if transposed else e (a h b) n,
       down: e h n if transposed else e n h, up_bias: e (a h b), down_bias: e n}
  sizes: {blocks: a, turns: b}
  out: {y: t n, rows: t k n, projected: t k (a h b)}
  whole: [n, k, a, b]
  reduce: {e: sum, h: sum}
  once: [down_bias]
  paired: {factor: e, with: t, by: dispatch, copies: k}
  passes: [experts, gate]
  flops: 2 t k e n a h b + 2 t k e h n
  density: 1 / size(e)
  kernel: product
  saves: [choices, scores, up, down, up_bias, down_bias, rows, projected]
  examples:
    - x=7x5 choices=7x2:int64=0..4 scores=7x2 numbers=4:int64=[0,1,2,3] up=4x12x5 down=4x5x6 experts=4
      -> 7x5 7x2x5 7x2x12
    - x=7x5 choices=7x2:int64=0..4 scores=7x2 numbers=3:int64=[2,0,1] up=3x5x12 down=3x6x5 up_bias=3x12 down_bias=3x5
      experts=3 interleaved=1 transposed=1 -> 7x5 7x2x5 7x2x12

- ops: [mindspore.FFN, mindspore.FFNExt]  # only the dense form, with an activation that works element by element
  args: x, w1, w2, expert_tokens?, bias1?, bias2?, *, activation = 'fastgelu'
  covers: not expert_tokens and w1.rank == 2 and w1.shape[1] == w2.shape[0]
  in: {x: M k, w1: k h, w2: h n, expert_tokens: E, bias1: h, bias2: n}
  out: M n
  reduce: {h: sum}
  once: [bias2]
  whole: [n]  # the kernel wants it as wide as k
  passes: [inner_precise]
  flops: 2 M k h + 2 M h n
  examples: ["x=4x6:float16 w1=6x8:float16 w2=8x6:float16 activation=relu inner_precise=1 -> 4x6:float16"]

- ops: [aten._cdist_forward.default, aten.cdist.default, mindspore.Cdist]
  args: a, b, *, p = 2.0
  in: {a: ~B m k, b: ~B n k}
  out: B m n
  passes: [compute_mode]
  flops: 3 B m k n
  steps:
    k if p > 0: max(call(), k) if p == inf else pow(sum(pow(call(), p), k), 1 / p)
  examples: ["a=3x4x6 b=3x5x6 -> 3x4x5", "a=3x4x6 b=3x5x6 p=1.0 -> 3x4x5"]
- ops: [aten.cosine_similarity.default]
  args: a, b, *, dim as axis = 1
  covers: a.rank == b.rank and a.rank > 0
  in: {a: ~A ~k@axis ~B, b: ~A ~k@axis ~B}
  out: A B
  dtype: floated(promoted(a, b))
  passes: [eps]
  flops: 6 A k B
  examples: ["a=4x6x3 b=4x6x1 -> 4x3"]

# ---- Attention: h key heads, each shared by g query heads; s queries and t keys
- ops: [aten.scaled_dot_product_attention.default]
  args: q, k, v, mask?, *, dropout_p = 0, is_causal = 0
  covers: q.rank > 2 and k.rank > 2 and v.rank > 2 and k.shape[-3] == v.shape[-3] and q.shape[-3] >= k.shape[-3]
  in: {q: ~B (h g) s d, k: ~B h t d, v: ~B h t e, mask: ~B ~(h g) ~s ~t}
  out: B (h g) s e
  whole: [t, d]
  paired: {factor: t, with: s, by: ring, if: not mask and dropout_p == 0}
  linear: [v if dropout_p == 0]
  random: dropout_p > 0
  passes: [enable_gqa, scale]
  flops: 2 B h g s t d + 2 B h g s t e
  density: 0.5 if is_causal and size(s) == size(t) else 1
  kernel: attention
  saves: [q, k, v, out]
  backward_flops: 2.5
  steps:
    s if is_causal: |  # the kernel would count queries from the shard's first
      require(not mask)
      call(mask = iota(s) >= iota(t), is_causal = 0)
  examples:
    - q=2x4x5x8 k=2x4x7x8 v=2x4x7x6 mask=2x1x5x7 scale=0.5 -> 2x4x5x6
    - q=2x6x5x8 k=2x2x5x8 v=2x2x5x8 is_causal=1 enable_gqa=1 -> 2x6x5x8
    - q=3x5x8 k=3x7x8 v=3x7x8 mask=5x7:bool dropout_p=0.5 -> 3x5x8
- ops: [aten._scaled_dot_product_flash_attention_for_cpu.default]
  args: q, k, v, mask?, *, dropout_p == 0, is_causal = 0
  in: {q: b (h g) s d, k: b h t d, v: b h t d, mask: ~b ~(h g) ~s ~t}
  out: {y: b (h g) s d, logsumexp: b (h g) s}
  dtype: {logsumexp: float64 if q.dtype == float64 else float32}
  whole: [t, d, s if is_causal]
  passes: [scale]
  flops: 4 b h g s t d
  density: 0.5 if is_causal and size(s) == size(t) else 1
  kernel: attention
  saves: [q, k, v, y, logsumexp]
  backward_flops: 2.5
  examples: ["q=2x4x5x8 k=2x4x7x8 v=2x4x7x8 mask=2x1x5x7", "q=2x4x5x8 k=2x4x5x8 v=2x4x5x8 is_causal=1"]
- ops: [aten._scaled_dot_product_flash_attention_for_cpu_backward.default]
  args: dy, q, k, v, y, logsumexp, mask?, *, dropout_p == 0, is_causal
  covers: q.shape[1] == k.shape[1]
  in: {dy: b h s d, q: b h s d, k: b h t d, v: b h t d, y: b h s d, logsumexp: b h s, mask: ~b ~h ~s ~t}
  out: {dq: b h s d, dk: b h t d, dv: b h t d}
  reduce: {s: sum, t: sum}
  whole: [d, s t if is_causal]
  passes: [scale]
  flops: 10 b h s t d
  density: 0.5 if is_causal and size(s) == size(t) else 1
  kernel: attention
  examples: ["dy=2x3x5x4 q=2x3x5x4 k=2x3x7x4 v=2x3x7x4 y=2x3x5x4 logsumexp=2x3x5=3..5 dropout_p=0.0 is_causal=0"]
- ops: [aten._scaled_dot_product_efficient_attention.default]  # it pads the queries of its second output
  args: q, k, v, mask?, *, compute_log_sumexp, dropout_p == 0, is_causal = 0
  let: {padded: "(q.shape[2] + 31) // 32 * 32 if compute_log_sumexp else 0"}
  in: {q: b h s d, k: b h t d, v: b h t e, mask: ~b ~h ~s ~t}
  sizes: {padded: p}
  out: {y: b h s e, logsumexp: b h p, seed: scalar, offset: scalar}
  dtype: {logsumexp: float32, seed: int64, offset: int64}
  whole: [s, t, d, e]
  passes: [scale]
  flops: 2 b h s t d + 2 b h s t e
  density: 0.5 if is_causal and size(s) == size(t) else 1
  kernel: attention
  saves: [q, k, v, y, logsumexp]
  backward_flops: 2.5
  steps:
    b h: call()  # without dropout the last two hold nothing, so they need not keep these whole
  examples: ["q=2x4x5x8 k=2x4x7x8 v=2x4x7x8 compute_log_sumexp=1 -> 2x4x5x8 2x4x32 scalar:int64 scalar:int64"]

- ops: [mindspore.IncreFlashAttention, mindspore.PromptFlashAttention]  # without quantisation or paging
  args: q, k, v, mask?, *, num_heads = 1, num_key_value_heads as key_heads = 0, input_layout = 'BSH', sparse_mode = 0
  covers: (input_layout == 'BSH' or input_layout == 'BNSD') and (not mask or mask.rank == 2 or mask.rank == 4)
  let: {sharing: num_heads // key_heads if key_heads else 1}
  in:
    q: b s (h g d) if q.rank == 3 else b (h g) s d
    k: b t (h d) if k.rank == 3 else b h t d
    v: b t (h d) if v.rank == 3 else b h t d
    mask: M if mask.rank == 2 else ~b ~(h g) rows columns
  sizes: {num_heads: (h g), sharing: g, key_heads: h if key_heads else unused}
  out: same(q)
  whole: [s, d, g, b if mask and mask.rank == 2]  # such a mask is by batch in one, and by query in the other
  passes: [inner_precise, next_tokens, pre_tokens, scale_value]
  flops: 4 b h g s t d
  density: 0.5 if (sparse_mode == 2 or sparse_mode == 3) and size(s) == size(t) else 1  # the causal modes
  kernel: attention
  saves: [q, k, v, out]
  backward_flops: 2.5
  examples: ["q=2x1x64:float16 k=2x7x32:float16 v=2x7x32:float16 num_heads=4 key_heads=2 -> 2x1x64:float16"]
- ops: [mindspore.FlashAttentionScore]
  args: q, k, v, shift?, dropped?, padding?, mask?, *, head_num, keep_prob == 1, input_layout = 'BSH',
    sparse_mode = 0
  covers: (input_layout == 'BSH' or input_layout == 'BNSD') and not shift and not dropped and not padding
  in:
    q: b s (h g d) if q.rank == 3 else b (h g) s d
    k: b t (h d) if k.rank == 3 else b h t d
    v: b t (h d) if v.rank == 3 else b h t d
    shift: Shift
    dropped: Dropped
    padding: Padding
    mask: M if mask.rank == 2 else ~b ~(h g) rows columns
  let: {width: "q.shape[-1] // head_num if q.rank == 3 else q.shape[-1]"}
  sizes: {head_num: (h g), width: d}
  out: {peak: b (h g) s 8, total: b (h g) s 8, unused: 1, y: same(q)}
  dtype: {peak: float32, total: float32}
  whole: [s, d, g]
  passes: [inner_precise, next_tokens, pre_tokens, scale_value]
  flops: 4 b h g s t d
  density: 0.5 if (sparse_mode == 2 or sparse_mode == 3) and size(s) == size(t) else 1  # the causal modes
  kernel: attention
  saves: [q, k, v, y, peak, total]
  backward_flops: 2.5
  steps:
    b h: call()  # the third output holds nothing, so it need not keep these whole
  examples: ["q=2x4x5x16:float16 k=2x2x5x16:float16 v=2x2x5x16:float16 head_num=4 input_layout=BNSD"]

- ops: [mindspore.PagedAttention]  # the caches are tables of p pages, from which each sequence reads its own
  args: q, k, v, pages, lengths, *, head_num, kv_head_num
  covers: k.rank == 4 and q.rank == 3 and q.shape[2] == head_num * k.shape[3]
  in: {q: b s (h g d), k: p t h d, v: p t h d, pages: b n, lengths: b}
  sizes: {head_num: (h g), kv_head_num: h}
  out: b s (h g d)
  whole: [s, d]
  passes: [scale_value]
  flops: 4 b h g s n t d
  samples: [k, v]
  kernel: attention
  saves: [q, k, v, out]
  backward_flops: 2.5
  examples:
    - q=2x1x64:float16 k=6x16x2x16:float16 v=6x16x2x16:float16 pages=2x3:int32=0..6 lengths=2:int32=1..48 head_num=4
      kv_head_num=2 scale_value=0.25 -> 2x1x64:float16

- ops: [mindspore.RotaryPositionEmbedding]
  in: {x: B d, cos: ~B d, sin: ~B d}
  out: B d
  whole: [d]
  linear: [x]
  passes: [mode]
  examples: ["x=2x4x5x8 cos=1x1x5x8 sin=1x1x5x8"]
- ops: [mindspore.ApplyRotaryPosEmb]  # the kernel finds each token's row of the tables, so only heads are split
  let: {width: "cos.shape[-1]"}
  covers: q.rank < 4
  in: {q: T (h g d), k: T (h d), cos: C, sin: C, positions: P}
  sizes: {width: d}
  out: {rotated_q: same(q), rotated_k: same(k)}
  whole: [T, d, g]
  passes: [cos_format]
  examples: ["q=2x5x64:float16 k=2x5x32:float16 cos=9x16:float16 sin=9x16:float16 positions=2:int32 cos_format=2"]

# ---- Linear algebra, on each matrix of a batch
- ops: [aten.linalg_cholesky.default, aten.linalg_inv.default, com.microsoft.Inverse, mindspore.Cholesky]
  in: {x: B n n}
  out: B n n
  passes: [upper]
  flops: B n n n
  examples: ["x=3x2x2=[4,1,1,3,2,0,0,5,6,2,2,3]"]
- ops: [mindspore.SolveTriangular]
  covers: a.rank == b.rank
  in: {a: B n n, b: B n m}
  out: B n m
  dtype: floated(b)
  linear: [b]
  passes: [lower, trans, unit_diagonal]
  flops: B n n m
  examples: ["a=3x4x4=1..2 b=3x4x5"]
- ops: [aten._linalg_eigh.default]
  args: x, *, compute_v == 1
  in: {x: B n n}
  out: {values: B n, vectors: B n n}
  dtype: {values: real_type(x)}
  passes: [UPLO]
  flops: B n n n
  examples: ["x=5x3x3"]
- ops: [aten._linalg_svd.default]
  args: x, *, full_matrices = 0, compute_uv == 1
  let: {least: "min(x.shape[-2:])"}
  in: {x: B m n}
  sizes: {least: k}
  out: {u: B m m if full_matrices else B m k, values: B k, vh: B n n if full_matrices else B k n}
  dtype: {values: real_type(x)}
  whole: [m, n]
  passes: [driver]
  flops: B m n k
  examples: ["x=5x4x3", "x=5x4x3 full_matrices=1"]
- ops: [aten.linalg_qr.default]
  like: aten._linalg_svd.default
  args: x, *, mode = 'reduced'
  covers: mode != 'r'
  out: {q: B m m if mode == 'complete' else B m k, r: B m n if mode == 'complete' else B k n}
  dtype:
  examples: ["x=5x4x3", "x=5x4x3 mode=complete"]
- ops: [mindspore.TraceV2]
  args: x, *, axis1 = 1, axis2 = 0, dtype as to?
  covers: is_float(x)
  let: {axes: "[axis1, axis2]"}
  in: {x: K R@axes}
  out: K
  dtype: to
  linear: [x]
  passes: [offset]
  examples: ["x=4x5x6 offset=1 -> 6"]
