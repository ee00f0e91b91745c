# Softmax, norms and losses. Their kernels need some dimensions whole; their steps share only statistics across them.

- ops: [onnx.Softmax]
  args: x, *, axis = 1 if opset < 13 else -1
  in: {x: A s@axis B}
  out: A s B
  whole: [s, B if opset < 13]  # older ONNX normalises over every dimension from `axis` on
  saves: [out]
  steps:
    s B if opset < 13: |
      e = exp(x - max(x, s, B))
      e / sum(e, s, B)
    s: |
      e = exp(x - max(x, s))
      e / sum(e, s)
  value: |
    e = exp(x - (max(x, s, B) if opset < 13 else max(x, s)))
    e / (sum(e, s, B) if opset < 13 else sum(e, s))
  examples: ["x=4x5x6 axis=1 -> 4x5x6", "x=4x5x6", "x=4x5x6 opset=11"]
- ops: [onnx.LogSoftmax]
  like: onnx.Softmax
  steps:
    s B if opset < 13: |
      z = x - max(x, s, B)
      z - log(sum(exp(z), s, B))
    s: |
      z = x - max(x, s)
      z - log(sum(exp(z), s))
  value:
- {ops: [onnx.Hardmax], like: onnx.Softmax, saves: , steps: , value: }
- ops: [mindspore.Softmax]
  args: x, axis = -1
  in: {x: K S@axis}
  out: same(x)
  whole: [S]
  saves: [out]
  steps:
    S: |
      e = exp(x - max(x, S))
      e / sum(e, S)
  examples: ["x=4x5x6 axis=[1] -> 4x5x6"]

- ops: [onnx.LayerNormalization, mindspore.LayerNormV3]
  args:
    onnx: x, scale, bias?, *, axis = -1, epsilon = 1e-5, stash_type as stats = float32
    mindspore: x, scale, bias, begin_norm_axis as axis = 1, begin_params_axis?, epsilon = 1e-7, *, stats = float32
  in: {x: B n@axis N, scale: ~B ~n ~N, bias: ~B ~n ~N}  # n N: the normalised dimensions, from `axis` on
  out: {y: B n N, mean: B 1 ones(N), rstd: B 1 ones(N)}
  dtype: {mean: stats, rstd: stats}
  whole: [n, N]
  steps:
    n N: |
      mean = mean(x, n, N)
      centred = x - mean
      rstd = 1 / sqrt(mean(centred * centred, n, N) + epsilon)
      y = centred * rstd * scale + bias if bias else centred * rstd * scale
  examples: ["x=4x5x6 scale=5x6 bias=5x6 axis=1 -> 4x5x6 4x1x1 4x1x1", "x=4x5x6 scale=6 -> 4x5x6"]
- {ops: [mindspore.LayerNorm], like: mindspore.LayerNormV3, steps: }  # on the CPU its third output is the variance

- ops: [onnx.RMSNormalization]
  args: x, scale, *, axis = -1, epsilon = 1e-5
  in: {x: B n@axis N, scale: ~B ~n ~N}
  out: B n N
  dtype: scale
  whole: [n, N]
  passes: [stash_type]
  steps:
    n N: x / sqrt(mean(x * x, n, N) + epsilon) * scale
  examples: ["x=4x5x6 scale=6 -> 4x5x6"]

- ops: [onnx.SimplifiedLayerNormalization]  # ONNX Runtime's, though in the default domain
  like: onnx.RMSNormalization
  in: {x: B n@axis N, scale: n N}
  examples: ["x=4x5x6 scale=6 opset=17 -> 4x5x6"]

- ops: [com.microsoft.SkipLayerNormalization]
  args: x, skip, scale, shift?, bias?, *, epsilon = 1e-12
  in: {x: B n, skip: ~B n, scale: n, shift: n, bias: n}
  out: {y: B n, mean: B 1, rstd: B 1, total: B n}
  dtype: {mean: float32, rstd: float32}
  whole: [n]
  steps:
    n: |
      total = x + skip + bias if bias else x + skip
      mean = mean(total, n)
      centred = total - mean
      rstd = 1 / sqrt(mean(centred * centred, n) + epsilon)
      y = centred * rstd * scale + shift if shift else centred * rstd * scale
  examples: ["x=4x5x6 skip=4x5x6 scale=6 shift=6 bias=6 -> 4x5x6", "x=4x5x6 skip=1x5x6 scale=6 -> 4x5x6"]
- ops: [com.microsoft.SkipSimplifiedLayerNormalization]
  like: com.microsoft.SkipLayerNormalization
  args: x, skip, scale, bias?, *, epsilon = 1e-12
  in: {x: B n, skip: ~B n, scale: n, bias: n}
  steps:
    n: |
      total = x + skip + bias if bias else x + skip
      mean = 0
      rstd = 1 / sqrt(mean(total * total, n) + epsilon)
      y = total * rstd * scale
  examples: ["x=4x5x6 skip=4x5x6 scale=6 bias=6 -> 4x5x6"]

- ops: [com.microsoft.GatedRMSNorm]  # each of h heads apart
  in: {x: B (h n), scale: n, gate: B (h n)}
  out: same(x)
  whole: [n]
  passes: [activation, epsilon]
  examples: ["x=4x3x30 scale=6 gate=4x3x30 -> 4x3x30"]

- ops: [com.microsoft.EmbedLayerNormalization]
  args: ids, segments?, words, places, kinds?, scale, shift, mask?, positions?
  in: {ids: b s, segments: b s, words: v n, places: p n, kinds: k n, scale: n, shift: n, mask: b s, positions: ~b s}
  out: {y: b s n, lengths: b, total: b s n}
  dtype: {y: words, lengths: int32, total: words}
  whole: [n, s]
  reduce: {v: sum}  # a rank gives zeros for the tokens whose words it lacks
  passes: [epsilon, mask_index_type]
  flops: 8 b s n
  samples: [words, places, kinds]
  steps:
    v: |
      at = ids - start(v)
      mine = at >= 0 and at < local(v)
      normalised, counted, summed = call(ids = select(mine, at, 0))
      y = select(mine, normalised, 0)
      lengths = once(counted, v)
      total = select(mine, summed, 0)
  examples:
    - ids=4x5:int32=0..9 segments=4x5:int32=0..2 words=9x6 places=7x6 kinds=2x6 scale=6 shift=6 mask=4x5:int32=0..2
      -> 4x5x6 4:int32 4x5x6
    - ids=4x5:int32=0..9 words=9x6 places=7x6 scale=6 shift=6 positions=1x5:int32=0..7 -> 4x5x6 4:int32

- ops: [onnx.InstanceNormalization]
  args: x, scale, bias, *, epsilon = 1e-5
  in: {x: n c S, scale: c, bias: c}
  out: n c S
  whole: [S]
  steps:
    S: |
      centred = x - mean(x, S)
      centred / sqrt(mean(centred * centred, S) + epsilon) * scale + bias
  examples: ["x=2x3x4x5 scale=3 bias=3 -> 2x3x4x5"]

- ops: [onnx.GroupNormalization]  # g groups of c channels
  args: x, scale, bias, *, num_groups, epsilon = 1e-5
  in: {x: n (g c) S, scale: g if opset < 21 else (g c), bias: g if opset < 21 else (g c)}
  sizes: {num_groups: g}
  out: n (g c) S
  whole: [c, S]
  passes: [stash_type]
  steps:
    c S: |
      centred = x - mean(x, c, S)
      centred / sqrt(mean(centred * centred, c, S) + epsilon) * scale + bias
  examples: ["x=2x6x4x5 scale=6 bias=6 num_groups=3 -> 2x6x4x5", "x=2x6x5 scale=3 bias=3 num_groups=3 opset=18"]

- ops: [onnx.BatchNormalization]  # only as inference runs it
  args: x, scale, bias, mean, variance, *, training_mode == 0, spatial == 1
  in: {x: n c S, scale: c, bias: c, mean: c, variance: c}
  out: n c S
  passes: [epsilon, momentum]
  examples: ["x=2x3x4x5 scale=3 bias=3 mean=3 variance=3=0.5..2 -> 2x3x4x5"]

- ops: [onnx.MeanVarianceNormalization]
  args: x, *, axes = [0, 2, 3]
  in: {x: K R@axes}
  out: same(x)
  whole: [R]
  steps:
    R: |
      centred = x - mean(x, R)
      centred / sqrt(mean(centred * centred, R))
  examples: ["x=2x3x4x5 -> 2x3x4x5"]

- ops: [onnx.LpNormalization]
  args: x, *, axis = -1, p = 2
  in: {x: A s@axis B}
  out: A s B
  whole: [s]
  steps:
    s: |
      norm = sum(abs(x), s) if p == 1 else sqrt(sum(x * x, s))
      select(norm == 0, 0, x / norm)
  examples: ["x=4x5x6 axis=1 p=1 -> 4x5x6", "x=4x6"]

- ops: [onnx.LRN]
  in: {x: n c S}
  out: n c S
  whole: [c]
  passes: [alpha, beta, bias, size]
  examples: ["x=2x5x4x3 size=3 -> 2x5x4x3"]

# ---- Losses over c classes. A label's score lies on one rank, and an ignored label's on none.
- ops: [onnx.NegativeLogLikelihoodLoss]
  args: x, labels, weights?, *, reduction = 'mean', ignore_index?
  in: {x: n c D, labels: n D, weights: c}
  out: {loss: n D if reduction == 'none' else scalar}
  flops: n c D
  steps:
    c if reduction == 'none' else n c D: |
      hit = labels == iota(c) and (labels != ignore_index if given(ignore_index) else 1)
      weight = select(hit, weights if weights else 1.0, 0)
      terms = select(hit, -x * weight, 0)
      total = sum(terms, c) if reduction == 'none' else sum(terms, n, c, D)
      loss = total / sum(weight, n, c, D) if reduction == 'mean' else total
  examples: ["x=6x5 labels=6:int64 -> scalar", "x=6x5x3 labels=6x3:int64 weights=5 reduction=none -> 6x3"]
- ops: [onnx.SoftmaxCrossEntropyLoss]
  like: onnx.NegativeLogLikelihoodLoss
  out: {loss: n D if reduction == 'none' else scalar, log_prob: n c D}
  saves: [x, labels]
  steps:
    c if reduction == 'none' else n c D: |
      z = x - max(x, c)
      log_prob = z - log(sum(exp(z), c))
      hit = labels == iota(c) and (labels != ignore_index if given(ignore_index) else 1)
      weight = select(hit, weights if weights else 1.0, 0)
      terms = select(hit, -log_prob * weight, 0)
      total = sum(terms, c) if reduction == 'none' else sum(terms, n, c, D)
      loss = total / sum(weight, n, c, D) if reduction == 'mean' else total
  examples:
    - x=6x5 labels=6:int64 ignore_index=2 -> scalar 6x5
    - x=6x5x3 labels=6x3:int64 weights=5 reduction=none -> 6x3
    - x=6x5 labels=6:int64 weights=5 reduction=sum -> scalar

# ==== PyTorch's and MindSpore's

# ---- Softmax
- ops: [aten._softmax.default, aten.softmax.int]
  args: x, *, dim as axis, dtype as to?, half_to_float = 0
  covers: x.rank > 0
  in: {x: A s@axis B}
  out: A s B
  dtype: float32 if half_to_float else to
  whole: [s]
  saves: [out]
  steps:
    s: |
      wide = cast(x, to) if to else x
      e = exp(wide - max(wide, s))
      e / sum(e, s)
  examples: ["x=4x5x6 axis=1 half_to_float=0", "x=4x5:float16 axis=-1 to=float32"]
- ops: [aten._safe_softmax.default]  # a row that is all masked gives zeros
  like: aten.softmax.int
  steps:
    s: |
      wide = cast(x, to) if to else x
      top = max(wide, s)
      e = exp(wide - select(top == -inf, 0, top))
      e / select(top == -inf, 1, sum(e, s))
  examples: ["x=4x5x6 axis=1", "x=2x3=[-Infinity,-Infinity,-Infinity,1,-Infinity,2] axis=1"]
- ops: [aten._log_softmax.default, aten.log_softmax.int, mindspore.LogSoftmax]
  like: aten.softmax.int
  args: {aten: "x, *, dim as axis, dtype as to?, half_to_float = 0", mindspore: "x, *, axis = -1"}
  steps:
    s: |
      wide = cast(x, to) if to else x
      z = wide - max(wide, s)
      z - log(sum(exp(z), s))
  examples: ["x=4x5x6 axis=1", "x=4x5x6 axis=1 half_to_float=0", "x=4x5:float16 axis=-1 to=float32"]
- ops: [aten._softmax_backward_data.default]
  args: dy, y, *, dim as axis, input_dtype
  covers: y.rank > 0
  in: {dy: A s@axis B, y: A s B}
  out: A s B
  dtype: input_dtype
  whole: [s]
  linear: [dy]
  steps:
    s: y * (dy - sum(dy * y, s))
  examples: ["dy=4x5x6 y=4x5x6=0..1 axis=1 input_dtype=float32"]
- ops: [aten._log_softmax_backward_data.default]
  like: aten._softmax_backward_data.default
  steps:
    s: dy - exp(y) * sum(dy, s)

# ---- Norms over the last dimensions, N
- ops: [aten.layer_norm.default, aten.native_layer_norm.default]
  args:
    aten.layer_norm: x, scale?, bias?, *, normalized_shape as shape, eps = 1e-5 -> y
    aten: x, scale?, bias?, *, normalized_shape as shape, eps
  let: {depth: len(shape)}
  in: {x: "B N#depth", scale: N, bias: N}
  sizes: {shape: N}
  out: {y: B N, mean: B ones(N), rstd: B ones(N)}
  whole: [N]
  passes: [cudnn_enable]
  steps:
    N: |
      mean = mean(x, N)
      centred = x - mean
      rstd = 1 / sqrt(mean(centred * centred, N) + eps)
      y = centred * rstd * (scale if scale else 1) + (bias if bias else 0)
  examples: ["x=4x5x6 scale=6 bias=6 shape=[6] eps=0.01", "x=4x5x6 shape=[5,6] eps=0.01"]
- ops: [aten.native_layer_norm_backward.default]
  args: dy, x, mean, rstd, scale?, bias?, *, normalized_shape as shape
  let: {depth: len(shape)}
  in: {x: "B N#depth", dy: B N, mean: B Ones, rstd: B Ones, scale: N, bias: N}
  sizes: {shape: N}
  out: {dx: B N, dscale: N, dbias: N}
  reduce: {B: sum}
  whole: [N]
  linear: [dy]
  passes: [output_mask]
  examples: ["dy=4x5x6 x=4x5x6 mean=4x5x1 rstd=4x5x1 scale=6 bias=6 shape=[6] output_mask=[1,1,1]"]
- ops: [aten._fused_rms_norm.default, aten.rms_norm.default]
  like: aten.layer_norm.default
  args:
    aten.rms_norm: x, scale?, *, normalized_shape as shape, eps? -> y
    aten: x, scale?, *, normalized_shape as shape, eps?
  in: {x: "B N#depth", scale: N}
  out: {y: B N, rstd: B ones(N)}
  dtype: {rstd: float64 if x.dtype == float64 else float32}
  steps:
    N if given(eps): |
      rstd = 1 / sqrt(mean(x * x, N) + eps)
      y = x * rstd * (scale if scale else 1)
  examples: ["x=4x5x6 scale=6 shape=[6] eps=0.01", "x=4x5x6 shape=[5,6]"]
- ops: [aten._fused_rms_norm_backward.default]
  like: aten.native_layer_norm_backward.default
  args: dy, x, rstd, scale?, *, normalized_shape as shape
  in: {x: "B N#depth", dy: B N, rstd: B Ones, scale: N}
  out: {dx: B N, dscale: N}
  examples: ["dy=4x5x6 x=4x5x6 rstd=4x5x1 scale=6 shape=[6] output_mask=[1,1]"]
- ops: [mindspore.RmsNorm]
  like: aten._fused_rms_norm.default
  args: x, scale, *, epsilon as eps = 1e-6
  let: {depth: scale.rank}
  sizes:
  dtype: {rstd: float32}
  steps:
    N: |
      rstd = 1 / sqrt(mean(x * x, N) + eps)
      y = x * rstd * scale
  examples: ["x=4x5x6 scale=6"]

# ---- Norms by channel
- ops: [aten.group_norm.default, mindspore.GroupNorm]
  args:
    aten: x, scale?, bias?, *, num_groups, eps = 1e-5 -> y
    mindspore: x, scale?, bias?, *, num_groups, eps = 1e-5
  in: {x: n (g c) S, scale: (g c), bias: (g c)}
  sizes: {num_groups: g}
  out: {y: n (g c) S, mean: n g, rstd: n g}
  whole: [c, S]
  passes: [cudnn_enabled]
  steps:
    c S: |
      mean = mean(x, c, S)
      centred = x - mean
      rstd = 1 / sqrt(mean(centred * centred, c, S) + eps)
      y = centred * rstd * (scale if scale else 1) + (bias if bias else 0)
  examples: ["x=2x6x4x5 scale=6 bias=6 num_groups=3"]
- ops: [aten.native_group_norm.default]
  like: aten.group_norm.default
  args: x, scale?, bias?, *, N, C, HxW, group as num_groups, eps
  sizes: {num_groups: g, N: n, C: (g c)}
  examples: ["x=2x6x4x5 scale=6 bias=6 N=2 C=6 HxW=20 num_groups=3 eps=0.01"]
- ops: [aten.batch_norm.default]  # in training it updates the statistics in place, from all of the batch
  args: x, scale?, bias?, mean?, variance?, *, training
  in: {x: n c S, scale: c, bias: c, mean: c, variance: c}
  out: n c S
  whole: [n S if training]
  passes: [cudnn_enabled, eps, momentum]
  examples:
    - x=2x3x4x5 scale=3 bias=3 mean=3 variance=3=0.5..2 training=0 momentum=0.1 eps=0.01 cudnn_enabled=0
    - x=2x3x4x5 scale=3 bias=3 training=1 momentum=0.1 eps=0.01 cudnn_enabled=0
- ops: [aten._native_batch_norm_legit_functional.default]  # the ranks share the batch's statistics
  args: x, scale?, bias?, old_mean, old_variance, *, training == 1, momentum, eps
  in: {x: n c S, scale: c, bias: c, old_mean: c, old_variance: c}
  out: {y: n c S, mean: c, rstd: c, new_mean: c, new_variance: c}
  dtype: {mean: old_mean, rstd: old_mean, new_mean: old_mean, new_variance: old_variance}
  whole: [n, S]
  steps:
    n S: |
      mean = mean(x, n, S)
      centred = x - mean
      variance = mean(centred * centred, n, S)
      rstd = 1 / sqrt(variance + eps)
      y = centred * rstd * (scale if scale else 1) + (bias if bias else 0)
      new_mean = old_mean + (mean - old_mean) * momentum
      new_variance = old_variance + (variance * (size(n, S) / (size(n, S) - 1)) - old_variance) * momentum
  examples:
    - x=4x3x2x5 scale=3 bias=3 old_mean=3 old_variance=3=0.5..2 training=1 momentum=0.1 eps=0.01
    - x=6x3 old_mean=3 old_variance=3=0.5..2 training=1 momentum=0.3 eps=0.01
- ops: [aten._native_batch_norm_legit.no_stats]
  args: x, scale?, bias?, *, training == 1, eps
  in: {x: n c S, scale: c, bias: c}
  out: {y: n c S, mean: c, rstd: c}
  covers: bits(x) > 16  # or the statistics' dtype depends on the device
  whole: [n, S]
  passes: [momentum]
  steps:
    n S: |
      mean = mean(x, n, S)
      centred = x - mean
      rstd = 1 / sqrt(mean(centred * centred, n, S) + eps)
      y = centred * rstd * (scale if scale else 1) + (bias if bias else 0)
  examples: ["x=4x3x2x5 scale=3 bias=3 training=1 momentum=0.1 eps=0.01", "x=6x3 training=1 momentum=0.0 eps=0.01"]
- ops: [aten._native_batch_norm_legit_no_training.default]
  args: x, scale?, bias?, mean, variance
  in: {x: n c S, scale: c, bias: c, mean: c, variance: c}
  out: {y: n c S, no_mean: 0, no_rstd: 0}
  dtype: {no_mean: mean, no_rstd: mean}
  passes: [eps, momentum]
  steps:
    n c S: call()  # the empty outputs need not keep these whole
  examples: ["x=2x3x4x5 scale=3 bias=3 mean=3 variance=3=0.5..2 momentum=0.1 eps=0.01"]
- ops: [aten.instance_norm.default]
  args: x, scale?, bias?, *, use_input_stats == 1, eps
  in: {x: n c S, scale: c, bias: c}
  out: n c S
  whole: [S]
  passes: [cudnn_enabled, momentum]
  steps:
    S: |
      centred = x - mean(x, S)
      centred / sqrt(mean(centred * centred, S) + eps) * (scale if scale else 1) + (bias if bias else 0)
  examples: ["x=2x3x4x5 scale=3 bias=3 use_input_stats=1 momentum=0.1 eps=0.01 cudnn_enabled=0"]
- ops: [mindspore.BatchNorm]
  args: x, scale, bias, mean, variance, *, is_training = 0, data_format == 'NCHW'
  in: {x: n c S, scale: c, bias: c, mean: c, variance: c}
  out: {y: n c S, batch_mean: c, batch_variance: c, reserve_1: c, reserve_2: c}
  dtype: {batch_mean: scale, batch_variance: scale, reserve_1: scale, reserve_2: scale}
  whole: [n S if is_training]
  passes: [epsilon, momentum]
  steps:
    n S if not is_training: call()  # the other outputs then hold nothing, so they need not keep these whole
  examples: ["x=2x3x4x5 scale=3 bias=3 mean=3 variance=3=0.5..2"]
- ops: [mindspore.L2Normalize]
  args: x, *, axis = 0, epsilon = 1e-4
  in: {x: A s@axis B}
  out: A s B
  whole: [s]
  examples: ["x=4x5x6 axis=1"]

# ---- Losses. PyTorch numbers its reductions: 0 for none, 1 for the mean and 2 for the sum.
- ops: [aten.nll_loss.default, aten.nll_loss2d_forward.default, aten.nll_loss_forward.default, aten.nll_loss_nd.default]
  args:
    aten.nll_loss: &plain x, labels, weights?, *, reduction = 1, ignore_index = -100 -> loss
    aten.nll_loss_nd: *plain
    aten: x, labels, weights?, *, reduction, ignore_index
  covers: x.rank > 1
  in: {x: n c D, labels: n D, weights: c}
  out: {loss: scalar if reduction else n D, total_weight: scalar}
  flops: n D
  steps:
    n c D: |
      hit = labels == iota(c) and labels != ignore_index
      weight = select(hit, weights if weights else 1.0, 0)
      terms = select(hit, -x * weight, 0)
      total_weight = sum(weight, n, c, D) if reduction else 0
      total = sum(terms, n, c, D) if reduction else sum(terms, c)
      loss = total / total_weight if reduction == 1 else total
  examples:
    - x=6x5 labels=6:int64 reduction=1 ignore_index=2
    - x=6x5 labels=6:int64 weights=5=0.5..2 reduction=0 ignore_index=-100
    - x=3x5x2x4 labels=3x2x4:int64 weights=5=0.5..2 reduction=2 ignore_index=2
- ops: [aten.cross_entropy_loss.default]
  args: x, labels, weights?, *, reduction = 1, ignore_index = -100, label_smoothing = 0
  covers: x.rank > 1 and not is_float(labels)
  in: {x: n c D, labels: n D, weights: c}
  out: scalar if reduction else n D
  flops: n c D
  saves: [x, labels]
  steps:
    n D if reduction and not weights: |
      total = sum(call(reduction = 2), n, D)
      total / sum(cast(labels != ignore_index, int64), n, D) if reduction == 1 else total
    n c D if reduction else c: |
      z = x - max(x, c)
      surprise = log(sum(exp(z), c)) - z
      counted = labels != ignore_index
      each = weights if weights else 1.0
      weight = select(counted and labels == iota(c), each, 0)
      share = weight * (1 - label_smoothing) + select(counted, each * label_smoothing / size(c), 0)
      terms = select(share == 0, 0, surprise * share)
      total = sum(terms, n, c, D) if reduction else sum(terms, c)
      total / sum(weight, n, c, D) if reduction == 1 else total
  examples:
    - x=6x5 labels=6:int64 ignore_index=2 -> scalar
    - x=6x5x3 labels=6x3:int64 weights=5=0.5..2 label_smoothing=0.1 ignore_index=1 -> scalar
    - x=6x5 labels=6:int64 reduction=0 -> 6
    - x=6x5 labels=6:int64 reduction=2 label_smoothing=0.1 -> scalar
- ops: [aten.nll_loss2d_backward.default, aten.nll_loss_backward.default]
  args: dy, x, labels, weights?, total_weight, *, reduction, ignore_index
  covers: x.rank > 1
  in: {x: n c D, dy: ~1 if reduction else n D, labels: n D, weights: c, total_weight: ~1}
  out: n c D
  linear: [dy]
  steps:
    c: |
      scaled = dy / total_weight if reduction == 1 else dy
      select(labels == iota(c) and labels != ignore_index, -scaled * (weights if weights else 1), 0)
  examples:
    - dy=scalar x=6x5 labels=6:int64 total_weight=scalar=4 reduction=1 ignore_index=2
    - dy=3x2x4 x=3x5x2x4 labels=3x2x4:int64 weights=5 total_weight=scalar=4 reduction=0 ignore_index=2
- ops: [aten.l1_loss.default, aten.mse_loss.default]
  args: x, target, *, reduction = 1
  in: {x: ~B, target: ~B}
  out: scalar if reduction else B
  dtype: promoted(x, target)
  steps:
    B if reduction: sum(call(reduction = 2), B) / (size(B) if reduction == 1 else 1)
  examples: ["x=4x6 target=4x6", "x=4x6 target=4x6 reduction=0", "x=4x6 target=6 reduction=2"]
- ops: [aten.binary_cross_entropy.default, aten.binary_cross_entropy_with_logits.default, aten.huber_loss.default,
        aten.smooth_l1_loss.default]
  like: aten.mse_loss.default
  args: x, target, weights?, positive?, *, reduction = 1
  in: {x: ~B, target: ~B, weights: ~B, positive: ~B}
  passes: [beta, delta]
  saves: [x, target]
  examples: ["x=4x6 target=4x6 reduction=2", "x=4x6=0.1..0.9 target=4x6=0..1 weights=6", "x=4x6 target=4x6",
             "x=4x6 target=4x6=0..1 positive=6=1..2 reduction=0"]
- ops: [mindspore.KLDivLoss]
  args: x, target, *, reduction = 'mean'
  in: {x: n B, target: n B}
  out: n B if reduction == 'none' else scalar
  steps:
    n B if reduction != 'none': |
      total = sum(call(reduction = 'sum'), n, B)
      total / (size(n, B) if reduction == 'mean' else size(n) if reduction == 'batchmean' else 1)
  examples: ["x=4x6 target=4x6=0.1..1", "x=4x6 target=4x6=0.1..1 reduction=none",
             "x=4x6 target=4x6=0.1..1 reduction=batchmean"]
- ops: [mindspore.SoftmaxCrossEntropyWithLogits]
  in: {x: n c, labels: n c}
  out: {loss: n, dx: n c}
  saves: [x, labels]
  steps:
    c: |
      z = x - max(x, c)
      log_prob = z - log(sum(exp(z), c))
      loss = sum(-log_prob * labels, c)
      dx = exp(log_prob) - labels
  examples: ["x=6x5 labels=6x5=0..1"]
- ops: [mindspore.SparseSoftmaxCrossEntropyWithLogits]
  args: x, labels, *, is_grad = 0
  in: {x: n c, labels: n}
  out: n c if is_grad else scalar
  passes: [sens]
  saves: [x, labels]
  steps:
    n c: |
      z = x - max(x, c)
      log_prob = z - log(sum(exp(z), c))
      hit = labels == iota(c)
      (exp(log_prob) - select(hit, 1.0, 0) if is_grad else sum(select(hit, -log_prob, 0), n, c)) / size(n)
  examples: ["x=6x5 labels=6:int32", "x=6x5 labels=6:int32 is_grad=1"]

# ---- A weight as a length g times the direction of v
- ops: [aten._weight_norm.default]
  args: v, g, *, dim as axis = 0
  covers: axis >= 0 and g.rank == v.rank and v.rank > 1
  in: {v: A o@axis B, g: ~A o ~B}
  out: A o B
  whole: [A, B]
  flops: 3 A o B
  steps:
    A B: v * (g / sqrt(sum(v * v, A, B)))
  examples: ["v=4x6x3 g=4x1x1 -> 4x6x3", "v=4x6x3 g=1x1x3 axis=2 -> 4x6x3"]
