# JAX's products, reductions, windows and linear algebra.

# ---- Products
- ops: [jax.dot_general]
  args: >-
    a, b, *, lhs_contracting = [], rhs_contracting = [], lhs_batch = [], rhs_batch = [], preferred_element_type as to?
  in: {a: B@lhs_batch K@lhs_contracting M, b: B@rhs_batch K@rhs_contracting N}
  out: B M N
  dtype: to
  reduce: {K: sum}
  linear: [a, b]
  flops: 2 B M N K
  kernel: product
  examples: ["a=4x2x5 b=5x3x2 lhs_contracting=[2] rhs_contracting=[0] lhs_batch=[1] rhs_batch=[2] -> 2x4x3"]

- ops: [jax.ragged_dot_general]  # the groups divide the rows or, in a weight's gradient, the contracted dimension
  args: >-
    a, b, counts, *, lhs_contracting, rhs_contracting, lhs_batch = [], rhs_batch = [], lhs_ragged_dimensions as ragged,
    rhs_group_dimensions as groups = [], preferred_element_type as to?
  covers: not lhs_batch and counts.rank == 1 and (groups or len(lhs_contracting) == 1)
  in: {a: K@lhs_contracting M, b: G@groups K@rhs_contracting N, counts: g}
  out: M N if groups else g M N
  dtype: to
  reduce: {K: sum}
  whole: [g, M if groups else K]
  flops: 2 M N K
  kernel: product
  examples:
    - a=6x4 b=3x4x5 counts=3:int32=[1,3,2] lhs_contracting=[1] rhs_contracting=[1] ragged=[0] groups=[0] -> 6x5
    - a=6x4 b=6x5 counts=3:int32=[1,3,2] lhs_contracting=[0] rhs_contracting=[0] ragged=[0] -> 3x4x5

# A spec lists where the batch or the output feature lies, then the input feature, and then the spatial dimensions. In a
# weight's gradient the model's batch is the feature c.
- ops: [jax.conv_general_dilated]
  args: >-
    x, w, *, lhs_spec, rhs_spec, out_spec, window_strides, padding, lhs_dilation, rhs_dilation,
    feature_group_count = 1, batch_group_count = 1, preferred_element_type as to?
  let:
    x_spatial: lhs_spec[2:]
    w_spatial: rhs_spec[2:]
    out_spatial: out_spec[2:]
    out_feature: out_spec[1]
    pairs: range(x.rank - 2) * 2
    padded: (x.shape[x_spatial] - 1) * lhs_dilation + 1 + padding[pairs] + padding[pairs + 1]
    extents: maximum((padded - (w.shape[w_spatial] - 1) * rhs_dilation - 1) // window_strides + 1, 0)
    before_batch: extents[nonzero(out_spatial < out_spec[0])]
    after_batch: extents[nonzero(out_spatial > out_spec[0])]
  covers: x.rank > 2 and min([out_spatial[1:] - out_spatial[:-1], 1]) > 0
  in:
    x: S@x_spatial (h n) (g c) if lhs_spec[0] < lhs_spec[1] else S@x_spatial (g c) (h n)
    w: K@w_spatial (g h o) c if rhs_spec[0] < rhs_spec[1] else K@w_spatial c (g h o)
  sizes: {feature_group_count: g, batch_group_count: h, before_batch: T, after_batch: U}
  out: T n U (g h o)@out_feature
  dtype: to
  reduce: {c: sum}
  flops: 2 n g h o c T U K
  kernel: product
  examples:
    - x=2x7x4 w=3x2x6 lhs_spec=[0,2,1] rhs_spec=[2,1,0] out_spec=[0,2,1] window_strides=[2] padding=[1,0]
      lhs_dilation=[1] rhs_dilation=[1] feature_group_count=2 -> 2x3x6
    - x=2x7x4 w=2x3x6 lhs_spec=[2,0,1] rhs_spec=[2,0,1] out_spec=[1,2,0] window_strides=[1] padding=[1,0]
      lhs_dilation=[2] rhs_dilation=[2] batch_group_count=2 -> 10x2x6

# ---- Reductions
- ops: [jax.reduce_max]
  args: x, *, axes = []
  in: {x: K R@axes}
  out: K
  reduce: {R: max}
  examples: ["x=4x2x5 axes=[0,2] -> 2"]
- {ops: [jax.reduce_min], like: jax.reduce_max, reduce: {R: min}}
- {ops: [jax.reduce_prod], like: jax.reduce_max, reduce: {R: prod}}
- {ops: [jax.reduce_sum], like: jax.reduce_max, reduce: {R: sum}, linear: [x]}
- ops: [jax.reduce_or]
  like: jax.reduce_max
  whole: [R if x.dtype != bool]  # on integers it works bit by bit
  examples: ["x=2x5:bool axes=[0] -> 5:bool", "x=2x5:int32 axes=[0] -> 5:int32"]
- {ops: [jax.reduce_and], like: jax.reduce_or, reduce: {R: min}}
- {ops: [jax.reduce_xor], like: jax.reduce_or, reduce: , whole: [R]}
- ops: [jax.reduce]  # by a function of the user's, of which nothing is known
  args: xs..., inits..., *, dimensions = []
  in: {xs...: K R@dimensions, inits...: scalar}
  out: {ys...: K}
  passes: [computation, jaxpr]
  flops: K R
  examples: ["xs=4x5 inits=scalar=0 dimensions=[0] -> 5"]

- ops: [jax.argmax]
  args: x, *, axes, index_dtype as to
  in: {x: K S@axes}
  out: K
  dtype: to
  flops: K S
  steps:
    S: min(select(x < max(x, S), size(S), iota(S)), S)
  examples: ["x=2x7 axes=[1] to=int32 -> 2:int32"]
- ops: [jax.argmin]
  like: jax.argmax
  steps:
    S: min(select(x > min(x, S), size(S), iota(S)), S)

# ---- Along one dimension, which stays whole
- ops: [jax.cumlogsumexp, jax.cummax, jax.cummin, jax.cumprod, jax.cumsum]
  args: x, *, axis
  in: {x: A s@axis B}
  out: A s B
  whole: [s]
  passes: [reverse]
  examples: ["x=4x5 axis=0 reverse=true"]
- ops: [jax.sort]
  args: xs..., *, dimension as axis
  in: {xs...: A s@axis B}
  out: {ys...: A s B}
  whole: [s]
  passes: [is_stable, num_keys]
  examples: ["xs=4x5,4x5:int32 axis=0 -> 4x5 4x5:int32"]
- ops: [jax.approx_top_k, jax.top_k]
  args:
    jax.top_k: x, *, k, axis = -1
    jax.approx_top_k: x, *, k, reduction_dimension as axis = -1, aggregate_to_topk == 1
  in: {x: A s@axis B}
  sizes: {k: n}
  out: {values: A n B, indices: A n B}
  dtype: {indices: int32}
  whole: [n]
  passes: [is_max_k, recall_target, reduction_input_size_override]
  flops: A s B
  examples: ["x=5x4 k=2 -> 5x2 5x2:int32"]
- ops: [jax.fft]
  args: x, *, fft_type as kind, fft_lengths as lengths
  let:
    count: len(lengths)
    extents: "[lengths[:-1], lengths[-1] // 2 + 1] if kind == 'RFFT' else lengths"
  in: {x: B S#count}
  sizes: {extents: T}
  out: B T
  dtype: real_type(x) if kind == 'IRFFT' else complex_type(x)
  examples: ["x=5x8 kind=RFFT lengths=[8] -> 5x5:complex64"]

# ---- Pooling. K is the dimensions that the window leaves as they are.
- ops: [jax.reduce_window_max, jax.reduce_window_min, jax.reduce_window_sum]
  args: x, *, window_dimensions as span, window_strides as stride, padding, base_dilation = 1, window_dilation = 1
  let:
    low: padding[range(x.rank) * 2]
    high: padding[range(x.rank) * 2 + 1]
    cut: nonzero(span * stride * base_dilation - 1 + abs(low) + abs(high))
    reach: (x.shape - 1) * base_dilation + low + high - (span - 1) * window_dilation
    extents: maximum(reach // stride + 1, 0)[cut]
    spans: span[cut]
  in: {x: K S@cut}
  sizes: {extents: T, spans: W}
  out: K T@cut
  flops: K T W
  examples: ["x=2x7x5 span=[1,3,1] stride=[1,2,1] padding=[0,0,1,0,0,0] -> 2x3x5"]
- ops: [jax.select_and_gather_add]
  like: jax.reduce_window_max
  args: >-
    tangents, x, *, window_dimensions as span, window_strides as stride, padding, base_dilation = 1, window_dilation = 1
  in: {tangents: K S@cut, x: K S@cut}
  passes: [select_prim]
  examples: ["tangents=7x5 x=7x5 span=[3,1] stride=[2,1] padding=[1,0,0,0] -> 3x5"]
- ops: [jax.select_and_scatter_add]
  args: source, x, *, window_dimensions as span, window_strides as stride, padding
  let: {cut: "nonzero(span * stride - 1 + abs(padding[range(x.rank) * 2]) + abs(padding[range(x.rank) * 2 + 1]))"}
  in: {source: K T@cut, x: K S@cut}
  out: same(x)
  whole: [S]
  passes: [select_prim]
  examples: ["source=3x5 x=7x5 span=[3,1] stride=[2,1] padding=[1,0,0,0] -> 7x5"]

# ---- Linear algebra, on batches of whole matrices
- ops: [jax.cholesky]
  in: {x: B m n}
  out: B m n
  whole: [m, n]
  flops: B m n n
  examples: ["x=3x2x2=[4,1,1,3,5,2,2,6,9,0,0,1] -> 3x2x2"]
- ops: [jax.triangular_solve]
  in: {a: B p q, b: B m n}
  out: B m n
  whole: [m, n]
  passes: [conjugate_a, left_side, lower, transpose_a, unit_diagonal]
  flops: B p m n
  examples: ["a=5x2x2=1..2 b=5x2x3 left_side=true -> 5x2x3"]
- ops: [jax.lu]
  like: jax.cholesky
  let: {least: "min(x.shape[-2:])"}
  sizes: {least: k}
  out: {factors: B m n, pivots: B k, order: B m}
  dtype: {pivots: int32, order: int32}
  examples: ["x=5x3x2 -> 5x3x2 5x2:int32 5x3:int32"]
- ops: [jax.qr]
  like: jax.lu
  args: x, *, full_matrices, pivoting == 0
  let: {least: "x.shape[-2] if full_matrices else min(x.shape[-2:])"}
  out: {q: B m k, r: B k n}
  dtype:
  passes: [use_magma]
  examples: ["x=5x3x2 full_matrices=false -> 5x3x2 5x2x2"]
- ops: [jax.eigh]
  like: jax.cholesky
  out: {vectors: B m n, values: B n}
  dtype: {values: real_type(x)}
  passes: [algorithm, lower, sort_eigenvalues]
  examples: ["x=5x3x3 -> 5x3x3 5x3"]
- ops: [jax.svd]
  like: jax.lu
  args: x, *, full_matrices, compute_uv
  let:
    least: min(x.shape[-2:])
    rows: x.shape[-2] if full_matrices else least
    columns: x.shape[-1] if full_matrices else least
  sizes: {least: k, rows: p, columns: q}
  out: {values: B k, u: B m p, v: B q n}
  dtype: {values: real_type(x)}
  passes: [algorithm]
  examples: ["x=5x3x2 full_matrices=false compute_uv=true -> 5x2 5x3x2 5x2x2"]
