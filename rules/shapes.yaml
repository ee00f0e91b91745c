# Operators that make tensors or rearrange them. An argument in `sizes` holds a shape, and each rank is passed its own.

# ---- Making
- ops: [mindspore.FillV2]
  args: shape, value
  in: {value: ~1}  # a scalar, or one element
  sizes: {shape: S}
  out: S
  flops: 0
  counts: {cut: output}
  value: value
  examples: ["shape=[4,6] value=scalar:int64 -> 4x6:int64"]
- ops: [onnx.ConstantOfShape]
  like: mindspore.FillV2
  args: shape, *, value = 0
  in:
  dtype: value.dtype if given(value) else float32
  examples: ["shape=[4,6] -> 4x6"]

- ops: [onnx.Range]
  args: start as first, limit, delta
  let: {count: "maximum(int(ceil((limit - first) / delta)), 0)"}
  sizes: {count: n}
  out: n
  dtype: first.dtype
  steps:
    n: &range first + iota(n) * delta
  value: *range
  examples: ["first=3 limit=20 delta=2 -> 9:int64"]

- ops: [onnx.Shape]
  args: x, *, start as first = 0, end as last = x.rank
  let:
    begin: minimum(maximum(first + x.rank if first < 0 else first, 0), x.rank)
    count: maximum(minimum(last + x.rank if last < 0 else last, x.rank) - begin, 0)
  in: {x: X}
  sizes: {count: n}
  out: n
  dtype: int64
  flops: 0
  value: x.shape[first:last]
  examples: ["x=4x5x6 first=-2 -> 2:int64"]
- ops: [onnx.Size]
  in: {x: X}
  out: scalar
  dtype: int64
  flops: 0
  value: prod(x.shape)
  examples: ["x=4x5 -> scalar:int64"]

- ops: [onnx.Trilu]
  args: x, k = 0, *, upper = 1
  in: {x: B m n}
  out: B m n
  linear: [x]
  steps:
    m n: select(iota(n) >= iota(m) + k if upper else iota(n) <= iota(m) + k, x, 0)
  examples: ["x=2x5x7 k=1 -> 2x5x7", "x=5x7 k=-1 upper=0 opset=14 -> 5x7"]
- ops: [onnx.EyeLike]
  like: onnx.Trilu
  args: x, *, k = 0, dtype as to?
  dtype: to
  linear: []
  steps:
    m n: iota(n) == iota(m) + k
  examples: ["x=5x7 k=-1 to=7 -> 5x7:int64"]

# ---- Repeating
- ops: [onnx.Expand]
  in: {x: ~S}
  sizes: {shape: ~S}
  out: S
  linear: [x]
  flops: 0
  value: x
  examples: ["x=4x1 shape=[2,1,6] -> 2x4x6"]

- ops: [onnx.Tile, mindspore.Tile]
  args: {onnx: "x, repeats", mindspore: "x, dims as repeats"}
  in: {x: S}
  sizes: {repeats: R}
  out: (R S)  # runs pair off from the right
  linear: [x]
  flops: 0
  counts: {cut: output}
  value: x
  examples: ["x=4x3 repeats=[2,4] -> 8x12"]

# ---- Rearranging
- ops: [onnx.Transpose, mindspore.Transpose]
  args: {onnx: "x, *, perm = reversed", mindspore: "x, input_perm as perm = dims, *, dims?"}
  covers: perm != none
  in: {x: P@perm}  # P: the dimensions in the order that `perm` lists them
  out: P
  linear: [x]
  flops: 0
  value: x
  examples: ["x=4x5x6 perm=[2,0,1] -> 6x4x5", "x=4x5 dims=[1,0] -> 5x4", "x=4x5 opset=21 -> 5x4"]

- ops: [onnx.Unsqueeze, mindspore.ExpandDims]
  args: {onnx: "x, axes", mindspore: "x, axis as axes"}
  in: {x: K}
  out: K 1@axes
  linear: [x]
  aliases: x
  value: x
  examples: ["x=4x6 axes=[-2] -> 4x1x6", "x=4x6 axes=0 -> 1x4x6"]
- ops: [onnx.Squeeze, mindspore.Squeeze]
  like: onnx.Unsqueeze
  args: {onnx: "x, axes = nonzero(x.shape == 1)", mindspore: "x, axis as axes = nonzero(x.shape == 1)"}
  in: {x: K 1@axes}
  out: K
  steps:
    K if not given(axes): x  # the kernel would also drop a dimension that is 1 long on this rank only
  examples: ["x=4x1x6 axes=[1] -> 4x6", "x=1x4x1 -> 4"]

- ops: [onnx.Concat, mindspore.Concat]
  args: {onnx: "xs..., *, axis", mindspore: "xs..., *, axis = 0"}
  in: {xs...: A s@axis B}
  out: A sum(s) B  # each operand has its own length s
  linear: [xs]
  flops: 0
  value: concat(xs, axis)
  examples: ["xs=4x2,4x7 axis=-1 -> 4x9", "xs=4x6,4x6 axis=1 -> 4x12"]

- ops: [onnx.Split, mindspore.Split]
  args:
    onnx: x, split as pieces?, *, axis = 0, num_outputs as n?
    mindspore: x, axis = 0, output_num as n = 1
  in: {x: A sum(s)@axis B}  # the pieces are split alike: a fused QKV keeps the layout [_, 3 * tp]
  sizes: {pieces: s, n: count(s)}
  out: {ys...: A s B}
  linear: [x]
  flops: 0
  value: pieces(x, axis)
  examples: ["x=4x12 pieces=[8,4] axis=1 -> 4x8 4x4", "x=8x3 n=2 -> 4x3 4x3"]

- ops: [onnx.DepthToSpace]
  args: x, *, blocksize, mode = 'DCR'
  let: {width: blocksize}
  in: {x: n (p q c) h w if mode == 'DCR' else n (c p q) h w}
  sizes: {blocksize: p, width: q}
  out: n c (h p) (w q)
  whole: [p, q]
  linear: [x]
  flops: 0
  value: x
  examples: ["x=2x12x3x4 blocksize=2 -> 2x3x6x8", "x=2x12x3x4 blocksize=2 mode=CRD -> 2x3x6x8"]
- ops: [onnx.SpaceToDepth]
  like: onnx.DepthToSpace
  args: x, *, blocksize
  in: {x: n c (h p) (w q)}
  out: n (p q c) h w
  examples: ["x=2x3x6x8 blocksize=2 -> 2x12x3x4"]

# ==== PyTorch's and MindSpore's

# ---- Making
- ops: [aten.empty.memory_format, aten.ones.default, aten.zeros.default]
  args: "*, size as shape, dtype as to = float32"
  sizes: {shape: S}
  out: S
  dtype: to
  passes: [device, layout, memory_format, pin_memory]
  flops: 0
  examples: ["shape=[4,6] to=int64 -> 4x6:int64", "shape=[] -> scalar"]
- ops: [aten.full.default]
  like: aten.zeros.default
  args: "*, size as shape, fill_value, dtype as to = promoted(fill_value)"
  examples: ["shape=[4,6] fill_value=3 -> 4x6:int64", "shape=[4] fill_value=-inf to=float64 -> 4:float64"]
- ops: [aten.scalar_tensor.default]
  like: aten.zeros.default
  args: "*, s, dtype as to = float32"
  sizes:
  out: scalar
  examples: ["s=3 -> scalar"]
- ops: [aten.eye.default]
  like: aten.zeros.default
  args: "*, n, dtype as to = float32"
  let: {square: "[n, n]"}
  sizes: {square: r c}
  out: r c
  steps: {r c: iota(r) == iota(c)}
  examples: ["n=6 -> 6x6"]
- ops: [aten.tril_indices.default]
  like: aten.zeros.default
  args: "*, row, col, offset = 0, dtype as to = int64"
  let: {count: "sum(minimum(maximum(range(row) + offset + 1, 0), col))"}
  sizes: {count: n}
  out: 2 n
  whole: [n]
  examples: ["row=4 col=5 offset=-1 -> 2x6:int64", "row=5 col=3 -> 2x12:int64"]
- ops: [aten.triu_indices.default]
  like: aten.tril_indices.default
  let: {count: "sum(minimum(maximum(col - range(row) - offset, 0), col))"}
  examples: ["row=4 col=5 offset=-1 -> 2x17:int64", "row=5 col=3 -> 2x6:int64"]

- ops: [aten.empty_like.default, aten.full_like.default, aten.ones_like.default, aten.zeros_like.default]
  args: x, *, dtype as to?
  in: {x: B}
  out: B
  dtype: to
  passes: [device, fill_value, layout, memory_format, pin_memory]
  flops: 0
  examples: ["x=4x6 to=int32", "x=4x6 fill_value=2.5"]

- ops: [aten.new_empty.default, aten.new_full.default, aten.new_zeros.default]
  like: aten.zeros.default
  args: x, *, size as shape, fill_value = 0, dtype as to?
  in: {x: X}
  steps:
    X: fill_value  # x gives only the dtype, so it may stay split
  examples: ["x=5x3 shape=[4,6] -> 4x6", "x=5 shape=[4] fill_value=2 to=int32 -> 4:int32"]
- ops: [aten.new_ones.default]
  like: aten.new_zeros.default
  steps: {X: 1}
  examples: ["x=5x3 shape=[4,6] -> 4x6", "x=5:int64 shape=[] to=bool -> scalar:bool"]
- ops: [aten.new_empty_strided.default]  # its strides are those of the whole
  like: aten.new_zeros.default
  passes: [device, layout, pin_memory, stride]
  steps: {X S: 0}
  examples: ["x=5x3 shape=[4,6] stride=[6,1] -> 4x6"]

- ops: [aten.arange.default, aten.arange.start, aten.arange.start_step, mindspore.Arange, mindspore.Range]
  args: "*, start as first = 0, end as limit, step as delta = 1, dtype as to = promoted(first, limit, delta)"
  covers: is_float(to) or not is_float(promoted(first, limit, delta))
  let: {count: "maximum(int(ceil((limit - first) / delta)), 0)"}
  sizes: {count: n}
  out: n
  dtype: to
  passes: [device, layout, maxlen, pin_memory]
  steps:
    n: first + (cast(iota(n), float64) if is_float(to) else iota(n)) * delta
  examples: ["limit=7 -> 7:int64", "first=2 limit=9 to=float32 -> 7", "first=3 limit=20 delta=2 -> 9:int64",
             "first=0.5 limit=3.0 delta=0.25 -> 10"]
- ops: [aten.linspace.default, mindspore.LinSpaceExt]
  args: "*, start as first, end as last, steps as count, dtype as to = float32"
  covers: is_float(to)
  sizes: {count: n}
  out: n
  dtype: to
  passes: [device, layout, pin_memory]
  steps:
    n: first + cast(iota(n), float64) * ((last - first) / (count - 1))
  examples: ["first=-1.0 last=2.0 count=7 -> 7"]
- ops: [mindspore.LinSpace]
  args: first, last, num as count
  in: {first: scalar, last: scalar}
  sizes: {count: n}
  out: n
  steps:
    n: first + iota(n) * (last - first) / (count - 1)
  examples: ["first=scalar last=scalar count=7 -> 7"]

- ops: [aten.triu.default, mindspore.Triu]
  like: onnx.Trilu
  args: x, *, diagonal as k = 0, upper == 1
- ops: [aten.tril.default, mindspore.Tril]
  like: onnx.Trilu
  args: x, *, diagonal as k = 0, upper == 0

# ---- Repeating
- ops: [aten.broadcast_to.default, aten.expand.default, mindspore.BroadcastTo]
  like: onnx.Expand
  args: {aten: "x, *, size as shape", mindspore: "x, shape"}
  passes: [implicit]
  aliases: x
  examples: ["x=4x1 shape=[2,4,6] -> 2x4x6", "x=4x1x3 shape=[-1,6,-1] -> 4x6x3"]
- ops: [aten.expand_as.default]
  in: {x: ~S, model: S}
  out: S
  linear: [x]
  aliases: x
  examples: ["x=4x1 model=2x4x6 -> 2x4x6"]
- ops: [aten.repeat.default]
  like: onnx.Tile
  args: x, *, repeats
  examples: ["x=4x3 repeats=[2,4] -> 8x12", "x=4 repeats=[3,1] -> 3x4"]
- {ops: [aten.tile.default], like: aten.repeat.default, args: "x, *, dims as repeats"}
- ops: [aten.repeat_interleave.self_int, mindspore.RepeatInterleaveInt]
  args: x, *, repeats, dim as axis?
  covers: given(axis) or x.rank == 1
  in: {x: A s@axis B if given(axis) else s}
  sizes: {repeats: r}
  out: A (s r) B
  linear: [x]
  flops: 0
  examples: ["x=4x3x2 repeats=2 axis=1 -> 4x6x2", "x=5 repeats=3 -> 15"]
- {ops: [mindspore.RepeatElements], like: mindspore.RepeatInterleaveInt, args: "x, *, rep as repeats, axis = 0"}
- ops: [aten.repeat_interleave.self_Tensor, mindspore.RepeatInterleaveTensor]
  args: x, repeats, *, dim as axis?, output_size?
  covers: given(axis) and given(output_size)
  in: {x: A s@axis B, repeats: Counts}
  sizes: {output_size: t}
  out: A t B
  whole: [t]
  linear: [x]
  flops: 0
  examples: ["x=4x3x2 repeats=3:int64=[2,0,3] axis=1 output_size=5 -> 4x5x2"]

# ---- Rearranging
- ops: [aten.permute.default]
  like: onnx.Transpose
  args: x, *, dims as perm
  aliases: x
- ops: [aten.numpy_T.default, aten.t.default]
  like: aten.permute.default
  args: x, *, perm == reversed
  examples: ["x=4x5 -> 5x4"]
- ops: [aten.transpose.int]
  like: aten.permute.default
  args: x, *, dim0, dim1
  covers: x.rank > 0
  let:
    order: range(x.rank)
    perm: select(order == order[dim0], order[dim1], select(order == order[dim1], order[dim0], order))
  examples: ["x=4x5x6 dim0=-1 dim1=0 -> 6x5x4", "x=2x3x4x5 dim0=1 dim1=2 -> 2x4x3x5"]
- {ops: [aten.swapaxes.default], like: aten.transpose.int, args: "x, *, axis0 as dim0, axis1 as dim1"}
- ops: [aten.mT.default]
  in: {x: B m n}
  out: B n m
  linear: [x]
  aliases: x
  examples: ["x=3x4x5 -> 3x5x4"]
- ops: [aten.movedim.int, aten.movedim.intlist]
  args: x, *, source, destination
  covers: x.rank > 0
  in: {x: K R@source}
  out: K R@destination
  linear: [x]
  aliases: x
  examples: ["x=4x5x6 source=0 destination=-1 -> 5x6x4", "x=4x5x6x3 source=[0,2] destination=[3,0] -> 6x5x3x4"]

- {ops: [aten.unsqueeze.default], like: onnx.Unsqueeze, args: "x, *, dim as axes", examples: ["x=4x6 axes=-2 -> 4x1x6"]}
- ops: [aten.squeeze.default, aten.squeeze.dim, aten.squeeze.dims, aten.squeeze_.dim]
  like: onnx.Squeeze
  args: x, *, dim?
  covers: x.rank > 0
  let:
    asked: "[dim] % x.rank if given(dim) else range(x.rank)"
    axes: asked[nonzero(x.shape[asked] == 1)]
  steps:
    K if not given(dim) or len(axes) < len(asked): x
  examples: ["x=4x1x6 dim=1 -> 4x6", "x=4x1x6 dim=0 -> 4x1x6", "x=4x1x6 dim=[1,-1] -> 4x6", "x=1x4x1 -> 4"]

- ops: [aten.flip.default, mindspore.ReverseV2]
  args: {aten: "x, *, dims as axes", mindspore: "x, *, axis as axes"}
  in: {x: K R@axes}
  out: same(x)
  whole: [R]
  linear: [x]
  flops: 0
  examples: ["x=4x5x6 axes=[0,-1]"]
- ops: [aten.roll.default, mindspore.FFTShift, mindspore.IFFTShift]
  like: aten.flip.default
  args: {aten: "x, *, dims as axes = all", mindspore: "x, *, dim as axes = all"}
  passes: [shifts]
  examples: ["x=4x5x6 axes=[1]", "x=4x5x6 axes=[0,2] shifts=[1,-2]"]

- ops: [aten.cat.default, aten.concat.default]
  like: onnx.Concat
  args: xs..., *, dim as axis = 0
  dtype: promoted(xs)
  value:
  examples: ["xs=4x2,4x7 axis=-1 -> 4x9", "xs=4x6,4x6:float64 -> 8x6:float64", "xs=0,4x6 axis=1 -> 4x6"]
- ops: [aten.stack.default, mindspore.Stack, mindspore.StackExt]
  args: {aten: "xs..., *, dim as axis = 0", mindspore.StackExt: "xs..., *, dim as axis = 0",
         mindspore: "xs..., *, axis = 0"}
  let: {count: len(xs)}
  in: {xs...: K}
  sizes: {count: n}
  out: K n@axis
  dtype: promoted(xs)
  passes: [N, num]
  linear: [xs]
  flops: 0
  examples: ["xs=4x6,4x6,4x6 axis=1 -> 4x3x6"]

- ops: [aten.split.Tensor, mindspore.SplitTensor]
  like: onnx.Split
  args: x, *, split_size as pieces, dim as axis = 0
  sizes: {pieces: s}
  examples: ["x=4x12 pieces=4 axis=1 -> 4x4 4x4 4x4", "x=10x3 pieces=4 -> 4x3 4x3 2x3"]
- ops: [aten.split_with_sizes.default, aten.split_with_sizes_copy.default, mindspore.SplitWithSize]
  like: aten.split.Tensor
  args: {aten: "x, *, split_sizes as pieces, dim as axis = 0", mindspore: "x, *, split_size as pieces, dim as axis = 0"}
  examples: ["x=4x12 pieces=[8,4] axis=1 -> 4x8 4x4"]
- ops: [mindspore.SplitV]
  like: aten.split.Tensor
  args: x, *, size_splits as pieces, split_dim as axis
  covers: min(pieces) >= 0
  passes: [num_split]
  examples: ["x=4x12 pieces=[8,4] axis=1 num_split=2 -> 4x8 4x4"]
- ops: [aten.tensor_split.indices]
  like: aten.split.Tensor
  args: x, *, indices, dim as axis = 0
  let: {pieces: "[indices, x.shape[axis]] - [0, indices]"}
  covers: min(pieces) >= 0
  whole: [s]
  examples: ["x=4x12 indices=[3,8] axis=1 -> 4x3 4x5 4x4"]
- ops: [aten.chunk.default]
  like: onnx.Split
  args: x, *, chunks as n, dim as axis = 0
  covers: (x.shape[axis] + n - 1) // n * (n - 1) < x.shape[axis]  # or there are fewer chunks
  sizes: {n: count(s)}
  examples: ["x=4x12 n=2 axis=-1 -> 4x6 4x6", "x=7x3 n=3 -> 3x3 3x3 1x3"]
- ops: [aten.unbind.int]
  args: x, *, dim as axis = 0
  in: {x: A s@axis B}
  out: {ys...: A B}
  outputs: size(s)
  linear: [x]
  aliases: x
  examples: ["x=4x3x6 axis=1 -> 4x6 4x6 4x6"]

- ops: [aten.pixel_shuffle.default]
  like: onnx.DepthToSpace
  args: x, *, upscale_factor as blocksize
  in: {x: N (c p q) h w}
  out: N c (h p) (w q)
- ops: [aten.pixel_unshuffle.default]
  like: aten.pixel_shuffle.default
  args: x, *, downscale_factor as blocksize
  in: {x: N c (h p) (w q)}
  out: N (c p q) h w
  examples: ["x=2x3x6x8 blocksize=2 -> 2x12x3x4"]

# ---- Parts of a dimension
- ops: [aten.select.int]
  args: x, *, dim as axis, index
  in: {x: A s@axis B}
  out: A B
  reduce: {s: sum}  # all ranks but one give zeros
  linear: [x]
  aliases: x
  steps:
    s: |
      at = index % size(s) - start(s)
      call(index = at) if at >= 0 and at < local(s) else 0
  examples: ["x=4x7x6 axis=1 index=-3 -> 4x6", "x=4x6:bool axis=0 index=1 -> 6:bool"]
- ops: [aten.select_backward.default]
  args: x, *, input_sizes as shape, dim as axis, index
  in: {x: A B}
  sizes: {shape: A s@axis B}
  out: A s B
  linear: [x]
  flops: 0
  steps:
    s: select(iota(s) == index % size(s), x, 0)
  examples: ["x=4x6 shape=[4,7,6] axis=1 index=-3 -> 4x7x6"]
- ops: [aten.select_scatter.default]
  args: x, part, *, dim as axis, index
  in: {x: A s@axis B, part: A B}
  out: A s B
  linear: [x and part]
  flops: 0
  steps:
    s: select(iota(s) == index % size(s), part, x)
  examples: ["x=4x7x6 part=4x6 axis=1 index=-3 -> 4x7x6"]
- ops: [aten.slice_scatter.default]
  args: x, part, *, dim as axis = 0
  in: {x: A s@axis B, part: A t@axis B}
  out: A s B
  whole: [s]
  linear: [x and part]
  passes: [end, start, step]
  flops: 0
  examples: ["x=4x9x6 part=4x3x6 axis=1 start=2 end=8 step=2 -> 4x9x6"]
- ops: [aten.slice_backward.default]
  like: aten.slice_scatter.default
  args: x, *, input_sizes as shape, dim as axis
  in: {x: A t@axis B}
  sizes: {shape: A s@axis B}
  linear: [x]
  examples: ["x=4x3x6 shape=[4,9,6] axis=1 start=2 end=8 step=2 -> 4x9x6"]
- ops: [aten.unfold.default]
  args: x, *, dimension as axis, size as span, step
  covers: x.rank > 0
  let: {width: span}
  in: {x: A s@axis B}
  sizes: {width: w}
  window: {over: s, span: span, stride: step}
  out: A s B w
  linear: [x]
  flops: 0
  examples: ["x=4x11x3 axis=1 span=5 step=2 -> 4x4x3x5"]

# ---- Diagonals
- ops: [aten.diagonal.default, aten.diagonal_copy.default]
  args: x, *, offset = 0, dim1 = 0, dim2 = 1
  let:
    axes: "[dim1, dim2]"
    length: maximum(min(x.shape[axes] - maximum([-offset, offset], 0)), 0)
  in: {x: K R@axes}
  sizes: {length: n}
  out: K n
  linear: [x]
  flops: 0
  examples: ["x=4x5x6 offset=1 dim1=2 dim2=0 -> 5x3"]
- ops: [aten.diag_embed.default]
  args: x, *, offset = 0, dim1 = -2, dim2 = -1
  let:
    axes: "[dim1, dim2]"
    square: "[1, 1] * (x.shape[-1] + abs(offset))"
  in: {x: K s}
  sizes: {square: R}
  out: K R@axes
  linear: [x]
  flops: 0
  examples: ["x=4x5x3 offset=1 dim1=0 dim2=2 -> 4x4x4x5"]
- ops: [aten.diag.default]
  args: x, *, diagonal == 0
  covers: x.rank == 1 or x.shape[0] <= x.shape[1]
  let: {width: "x.shape[-1]"}
  in: {x: m if x.rank == 1 else m n}
  sizes: {width: n}
  out: m n if x.rank == 1 else m
  linear: [x]
  steps:
    m n: |
      kept = select(iota(m) == iota(n), x, 0)
      kept if x.rank == 1 else sum(kept, n)
  examples: ["x=5 -> 5x5", "x=4x6 -> 4"]

# ---- The same bytes, as other elements
- ops: [aten.view.dtype]
  args: x, *, dtype as to
  let: {many: "maximum(bits(x) // bits(to), 1)", few: "maximum(bits(to) // bits(x), 1)"}
  in: {x: B (s f) if x.rank else scalar}
  sizes: {many: m, few: f}
  out: B (s m) if x.rank else scalar
  dtype: to
  aliases: x
  examples: ["x=4x6 to=int32 -> 4x6:int32", "x=4x6 to=int64 -> 4x3:int64", "x=4x6 to=int16 -> 4x12:int16"]
- ops: [aten.view_as_real.default]
  in: {x: B}
  out: B 2
  dtype: real_type(x)
  aliases: x
  examples: ["x=4x6:complex64"]
- {ops: [aten.view_as_complex.default], in: {x: B 2}, out: B, dtype: complex_type(x), aliases: x, examples: ["x=4x6x2"]}
