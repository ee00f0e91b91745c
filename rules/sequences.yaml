# Operators that walk along a sequence or transform a signal. They are split by batch.

# ---- Recurrent layers: s steps, in d directions, with h hidden units
- ops: [onnx.LSTM]
  args: x, w, r, bias?, lengths?, first_h?, first_c?, peepholes?, *, layout = 0, hidden_size?
  in:
    x: b s i if layout else s b i
    w: d gates i
    r: d gates h
    bias: d biases
    lengths: b
    first_h: &state b d h if layout else d b h
    first_c: *state
    peepholes: d p
  sizes: {hidden_size: h}
  out: {y: b s d h if layout else s d b h, last_h: *state, last_c: *state}
  whole: [s, d, h]
  passes: [activation_alpha, activation_beta, activations, clip, direction, input_forget, linear_before_reset]
  flops: 2 s d b gates i + 2 s d b gates h
  examples:
    - x=3x4x5 w=1x8x5 r=1x8x2 hidden_size=2 -> 3x1x4x2
    - x=3x4x5 w=2x8x5 r=2x8x2 bias=2x16 lengths=4:int32=1..4 first_h=2x4x2 first_c=2x4x2 peepholes=2x6 hidden_size=2
      direction=bidirectional -> 3x2x4x2 2x4x2 2x4x2
- ops: [onnx.GRU]
  like: onnx.LSTM
  examples:
    - x=3x4x5 w=2x6x5 r=2x6x2 bias=2x12 lengths=4:int32=1..4 first_h=2x4x2 hidden_size=2 direction=bidirectional
      -> 3x2x4x2 2x4x2
- ops: [onnx.RNN]
  like: onnx.LSTM
  examples: ["x=3x4x5 w=1x2x5 r=1x2x2 bias=1x4 first_h=1x4x2 hidden_size=2 -> 3x1x4x2 1x4x2"]
- ops: [aten.lstm.input]  # l counts layers and directions, and each has two to five weights
  args: x, first_h, first_c, weights..., *, num_layers, dropout, train, bidirectional, batch_first
  let: {width: "first_h.shape[2] * (2 if bidirectional else 1)"}
  in: {x: b s i if batch_first else s b i, first_h: l b p, first_c: l b h, weights...: shared(G)}
  sizes: {width: o}
  out: {y: b s o if batch_first else s b o, last_h: l b p, last_c: l b h}
  whole: [s, l, o, p, h, G]
  random: train and dropout > 0
  passes: [has_biases]
  flops: 8 s b l h i + 8 s b l h p
  examples:
    - x=4x3x5 first_h=1x4x2 first_c=1x4x2 weights=8x5,8x2,8,8 has_biases=1 num_layers=1 dropout=0.0 train=1
      bidirectional=0 batch_first=1 -> 4x3x2 1x4x2 1x4x2
    - x=3x4x5 first_h=2x4x2 first_c=2x4x2 weights=8x5,8x2,8x5,8x2 has_biases=0 num_layers=1 dropout=0.0 train=1
      bidirectional=1 batch_first=0 -> 3x4x4 2x4x2 2x4x2
- ops: [aten.gru.input]
  like: aten.lstm.input
  args: x, first_h, weights..., *, num_layers, dropout, train, bidirectional, batch_first
  in: {x: b s i if batch_first else s b i, first_h: l b h, weights...: shared(G)}
  out: {y: b s o if batch_first else s b o, last_h: l b h}
  whole: [s, l, o, h, G]
  flops: 6 s b l h i + 6 s b l h h
  examples:
    - x=4x3x5 first_h=1x4x2 weights=6x5,6x2,6,6 has_biases=1 num_layers=1 dropout=0.0 train=1 bidirectional=0
      batch_first=1 -> 4x3x2 1x4x2
- ops: [aten.rnn_relu.input, aten.rnn_tanh.input]
  like: aten.gru.input
  flops: 2 s b l h i + 2 s b l h h
  examples:
    - x=3x4x5 first_h=2x4x2 weights=2x5,2x2,2x2,2x2 has_biases=0 num_layers=2 dropout=0.0 train=1 bidirectional=0
      batch_first=0 -> 3x4x2 2x4x2

# ---- Layers that carry a state from call to call
- ops: [onnx.LinearAttention, com.microsoft.LinearAttention]  # h key heads, each shared by g query heads
  args: q, k, v, past?, decay?, rate?, *, q_num_heads, kv_num_heads, state_window == 0
  covers: q_num_heads >= kv_num_heads and q.shape[2] * kv_num_heads == k.shape[2] * q_num_heads
  in:
    q: b s (h g d)
    k: b s (h d)
    v: b s (h e)
    past: b h d e
    decay: b s h if decay.shape[2] == kv_num_heads else b s (h d)
    rate: b s ~h
  sizes: {q_num_heads: (h g), kv_num_heads: h}
  out: {y: b s (h g e), present: b h d e}
  dtype: {present: past}
  whole: [s, g, d]
  passes: [chunk_size, scale, update_rule]
  flops: 6 b s h d e + 2 b s h g d e
  examples:
    - q=2x3x24 k=2x3x12=-0.5..0.5 v=2x3x15 past=2x3x4x5 decay=2x3x3=-1..0 rate=2x3x3=0..1 q_num_heads=6 kv_num_heads=3
      -> 2x3x30 2x3x4x5
    - q=2x3x12 k=2x3x12 v=2x3x15 decay=2x3x12=-1..0 update_rule=gated q_num_heads=3 kv_num_heads=3 -> 2x3x15 2x3x4x5
- ops: [com.microsoft.LinearAttentionGate]
  args: a, bias, scale, b?
  in: {a: B h, bias: h, scale: h, b: B h}
  out: {decay: B h, rate: B h}
  examples: ["a=2x3x5 bias=5 scale=5 b=2x3x5 -> 2x3x5 2x3x5"]
- ops: [onnx.CausalConvWithState, com.microsoft.CausalConvWithState]  # each channel apart
  args: x, w, bias?, past?, *, ndim == 1, dilation = 1, channels_last == 0, state_window == 0
  let: {kept: "(w.shape[2] - 1) * dilation"}
  in: {x: b c s, w: c 1 k, bias: c, past: b c p}
  sizes: {kept: p}
  out: {y: b c s, present: b c p}
  whole: [s, p]
  passes: [activation]
  flops: 2 b c s k
  examples: ["x=2x6x5 w=6x1x4 bias=6 past=2x6x3 activation=silu -> 2x6x5 2x6x3"]

- ops: [onnx.ReverseSequence]
  args: x, lengths, *, batch_axis = 1
  in: {x: s b B if batch_axis else b s B, lengths: b}
  out: same(x)
  whole: [s]
  linear: [x]
  passes: [time_axis]
  flops: 0
  examples: ["x=5x4x3 lengths=4:int64=1..6 -> 5x4x3", "x=4x5 lengths=4:int64=1..6 batch_axis=0 time_axis=1 -> 4x5"]

- ops: [onnx.TensorScatter]  # writes u new positions into a cache of s
  args: cache, updates, at?, *, axis = -2
  in: {cache: b A s@axis B, updates: b A u B, at: b}
  out: b A s B
  whole: [s]
  linear: [cache and updates]
  passes: [mode]
  flops: 0
  examples: ["cache=4x3x7x5 updates=4x3x2x5 at=4:int64=0..5 -> 4x3x7x5"]

- ops: [onnx.TfIdfVectorizer]
  args: x, *, ngram_indexes
  let: {features: max(ngram_indexes) + 1}
  in: {x: B s}
  sizes: {features: f}
  out: B f
  dtype: float32
  passes: [max_gram_length, max_skip_count, min_gram_length, mode, ngram_counts, pool_int64s, pool_strings, weights]
  examples:
    - x=4x6:int64=0..3 ngram_indexes=[0,1,2] ngram_counts=[0,2] pool_int64s=[0,1,1,2] min_gram_length=1
      max_gram_length=2 max_skip_count=0 mode=TF -> 4x3

# ---- Fourier transforms. In ONNX the last dimension holds the real and imaginary parts.
- ops: [onnx.DFT]
  args: x, dft_length as length = x.shape[axis], axis = 1 if opset < 20 else -2, *, inverse = 0, onesided = 0
  covers: not (inverse and onesided)
  let: {bins: length // 2 + 1 if onesided else length}
  in: {x: A s@axis B c}
  sizes: {bins: f}
  out: A f B 2
  linear: [x]
  examples: ["x=3x8x5x1 axis=1 onesided=1 -> 3x5x5x2", "x=3x4x6x2 length=8 -> 3x4x8x2", "x=3x4x5x2 opset=17 -> 3x4x5x2"]
- ops: [onnx.STFT]
  args: x, frame_step, window?, frame_length as length = window.shape[0], *, onesided = 1
  let: {bins: length // 2 + 1 if onesided else length}
  in: {x: b t c if x.rank == 3 else b t, window: w}
  sizes: {bins: f}
  window: {over: t, span: length, stride: frame_step}
  out: b t f 2
  linear: [x]
  examples: ["x=3x20x1 frame_step=4 window=8 -> 3x4x5x2", "x=3x23x1 frame_step=3 length=8 onesided=0 -> 3x6x8x2"]

# ---- Tables for them, which every rank makes whole
- ops: [onnx.BlackmanWindow, onnx.HammingWindow, onnx.HannWindow]
  args: size as length, *, output_datatype as to = float32
  sizes: {length: n}
  out: n
  dtype: to
  whole: [n]
  passes: [periodic]
  examples: ["length=8 -> 8", "length=7 periodic=0 to=11 -> 7:float64"]
- ops: [onnx.MelWeightMatrix]
  args: num_mel_bins as bands, dft_length, sample_rate, lower_edge_hertz, upper_edge_hertz,
    *, output_datatype as to = float32
  let: {bins: dft_length // 2 + 1}
  sizes: {bins: f, bands: m}
  out: f m
  dtype: to
  whole: [m]
  examples: ["bands=6 dft_length=16 sample_rate=8192 lower_edge_hertz=0.0 upper_edge_hertz=4096.0 -> 9x6"]

# The others' take complex tensors, along R. A real signal's spectrum is kept only up to half way along the last.
- ops: [aten.fft_fft.default, aten.fft_ifft.default, mindspore.FFT, mindspore.IFFT]
  args: x, *, n as asked?, dim as axes = -1
  let:
    lengths: "[asked] if given(asked) else [x.shape[axes]]"
    halved: "[lengths[:-1], lengths[-1] // 2 + 1]"
    doubled: "lengths if given(asked) else [lengths[:-1], 2 * lengths[-1] - 2]"
  covers: min(lengths) > 0
  in: {x: K R@axes}
  sizes: {lengths: F}
  out: K F@axes
  dtype: complex_type(x)
  linear: [x]
  passes: [norm, type]
  examples: ["x=3x4x6", "x=3x4x6:complex64 axes=1 asked=5"]
- ops: [aten.fft_rfft.default, mindspore.IHFFT, mindspore.RFFT]
  like: mindspore.FFT
  sizes: {halved: F}
  examples: ["x=3x4x6", "x=3x4x6 axes=1 asked=5"]
- ops: [aten.fft_irfft.default, mindspore.HFFT, mindspore.IRFFT]
  like: mindspore.FFT
  sizes: {doubled: F}
  dtype: real_type(x)
- ops: [mindspore.FFT2, mindspore.IFFT2]
  like: mindspore.FFT
  args: x, *, s as asked?, dim as axes = [-2, -1]
  examples: ["x=3x4x6", "x=3x4x6:complex64 axes=[0,1] asked=[5,6]"]
- ops: [mindspore.IHFFT2, mindspore.RFFT2]
  like: mindspore.FFT2
  sizes: {halved: F}
  examples: ["x=3x4x6 asked=[5,6]"]
- {ops: [mindspore.HFFT2, mindspore.IRFFT2], like: mindspore.FFT2, sizes: {doubled: F}, dtype: real_type(x)}
- ops: [mindspore.FFTN, mindspore.IFFTN]
  like: mindspore.FFT
  args: x, *, s as asked?, dim as axes = range(x.rank)[-len(asked):] if given(asked) else range(x.rank)
  examples: ["x=3x4x6 axes=[0,2]", "x=3x4x6:complex64 asked=[5,6]"]
- {ops: [mindspore.IHFFTN, mindspore.RFFTN], like: mindspore.FFTN, sizes: {halved: F}, examples: ["x=3x4x6 axes=[0,2]"]}
- {ops: [mindspore.HFFTN, mindspore.IRFFTN], like: mindspore.FFTN, sizes: {doubled: F}, dtype: real_type(x)}
- ops: [mindspore.DCT, mindspore.IDCT]
  like: mindspore.FFT
  args: x, *, n as asked?, axis as axes = -1
  dtype: floated(x)
  examples: ["x=3x4x6 norm=ortho", "x=3x4x6 axes=1 asked=5 norm=ortho"]
- ops: [mindspore.DCTN, mindspore.IDCTN]
  like: mindspore.DCT
  args: x, *, s as asked?, axes = range(x.rank)[-len(asked):] if given(asked) else range(x.rank)
  examples: ["x=3x4x6 axes=[0,2] norm=ortho", "x=3x4x6 asked=[5,6] norm=ortho"]

- ops: [mindspore.WKV]  # RWKV's recurrence, for each channel apart
  in: {first: c, decay: c, k: b s c, v: b s c, p: b c, q: b c, m: b c}
  out: {y: b s c, last_p: b c, last_q: b c, last_m: b c}
  whole: [s]
  examples: ["first=6 decay=6 k=2x5x6 v=2x5x6 p=2x6 q=2x6 m=2x6"]
