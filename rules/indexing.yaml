# Operators whose indices are global positions along v. On a split v, a rank shifts them to its shard and acts on
# those that fall inside it.

- ops: [onnx.Gather]
  args: x, ids, *, axis = 0
  in: {x: A v@axis B, ids: I}
  out: A I B
  reduce: {v: sum}  # a rank gives zeros for the rows that it lacks
  linear: [x]
  flops: 0
  samples: [x]
  saves: [ids]
  steps:
    v: |
      at = select(ids < 0, ids + size(v), ids) - start(v)
      mine = at >= 0 and at < local(v)
      select(mine, call(ids = select(mine, at, 0)), 0)
  value: gather(x, ids, axis)
  examples: ["x=9x6 ids=2x4:int64=-9..9 -> 2x4x6", "x=3x9 ids=scalar:int64=-9..9 axis=1 -> 3"]
- ops: [onnx.GatherElements]
  like: onnx.Gather
  in: {ids: A i@axis B, x: ">=A v@axis >=B"}  # the indices may cover only a corner of x
  out: A i B
  dtype: x
  value:
  examples: ["x=4x9 ids=4x2:int64=-9..9 axis=1 -> 4x2", "x=9x5 ids=2x3:int64=0..9 -> 2x3"]

- ops: [onnx.GatherND]
  args: x, ids, *, batch_dims = 0
  in: {ids: "N#batch_dims I t", x: "N V#t B"}  # each index has t components, one for each of V
  out: N I B
  dtype: x
  reduce: {V: sum}
  linear: [x]
  flops: 0
  samples: [x]
  steps:
    V: |
      at = select(ids < 0, ids + sizes(V, t), ids) - starts(V, t)
      mine = min(at >= 0 and at < locals(V, t), t)
      select(mine, call(ids = select(mine, at, 0)), 0)
  examples: ["x=5x6x3 ids=4x2:int64=-5..5 -> 4x3", "x=4x6x3 ids=4x5x1:int64=0..6 batch_dims=1 -> 4x5x3"]

- ops: [onnx.Scatter]
  args: x, ids, updates, *, axis = 0
  in: {ids: A i@axis B, updates: A i B, x: ">=A v@axis >=B"}
  out: same(x)
  dtype: x
  linear: [x and updates]
  steps:
    v: |  # other ranks' updates go to a spare position, which is then dropped
      at = select(ids < 0, ids + size(v), ids) - start(v)
      trim(call(x = extend(x, v), ids = select(at >= 0 and at < local(v), at, local(v))), v)
  examples: ["x=4x9 ids=4x2:int64=distinct(0..9) updates=4x2 axis=1 -> 4x9"]
- ops: [onnx.ScatterElements]  # if it reduces, each rank may apply some of the updates, and one of them to x
  like: onnx.Scatter
  args: x, ids, updates, *, axis = 0, reduction = 'none'
  reduce:
    i: &scattered sum if reduction == 'add' else prod if reduction == 'mul' else max if reduction == 'max'
      else min if reduction == 'min'
  once: [x]
  linear: [x and updates if reduction == 'none' or reduction == 'add']
  examples:
    - x=4x9 ids=4x2:int64=distinct(0..9) updates=4x2 axis=1 -> 4x9
    - x=9x4 ids=5x3:int64=-9..9 updates=5x3 reduction=add -> 9x4
    - x=3x4 ids=5x4:int64=-3..3 updates=5x4 reduction=mul -> 3x4
    - x=3x4:int32 ids=5x4:int64=-3..3 updates=5x4:int32 reduction=min -> 3x4:int32
- ops: [onnx.ScatterND]
  like: onnx.ScatterElements
  args: x, ids, updates, *, reduction = 'none'
  in: {ids: I t, x: "V#t B", updates: I B}
  reduce: {I: *scattered}
  steps:
    V: |
      at = select(ids < 0, ids + sizes(V, t), ids) - starts(V, t)
      trim(call(x = extend(x, V), ids = select(at >= 0 and at < locals(V, t), at, locals(V, t))), V)
  examples:
    - x=9x4 ids=3x1:int64=distinct(0..9) updates=3x4 -> 9x4
    - x=5x6x3 ids=4x2:int64=-5..5 updates=4x3 reduction=max -> 5x6x3
    - x=5x3 ids=2x4x1:int64=-5..5 updates=2x4x3 reduction=add -> 5x3

- ops: [onnx.OneHot]
  args: ids, depth, values, *, axis = -1
  in: {ids: I, values: 2}
  sizes: {depth: v}
  out: I v@axis
  dtype: values
  steps:
    v: |  # an index past the last class sets none
      i = cast(ids, int64)
      at = select(i < 0, i + size(v), i) - start(v)
      call(ids = select(at >= 0 and at < local(v), at, local(v)))
  examples: ["ids=4x3:int64=-8..8 depth=7 values=2 axis=1 -> 4x7x3"]
- ops: [mindspore.OneHot]
  args: ids, depth, on_value, off_value, *, axis = -1
  in: {ids: I, on_value: ~1, off_value: ~1}
  sizes: {depth: v}
  out: I v@axis
  dtype: on_value
  counts: {cut: output, matrix: I v}
  steps:
    v: &one_hot select(ids == iota(v), on_value, off_value)
  value: *one_hot
  examples: ["ids=4:int32=0..7 depth=7 on_value=scalar off_value=scalar -> 4x7"]

- ops: [onnx.MaxUnpool]  # its indices count through the whole result, and each stays within its own plane
  args: x, ids, *, kernel_shape, strides = 1, pads?
  let:
    extents: (x.shape[2:] - 1) * strides + kernel_shape - (pads[:x.rank - 2] + pads[x.rank - 2:] if pads else 0)
  in: {x: n c S, ids: n c S}
  sizes: {extents: O}
  out: n c O
  linear: [x]
  steps:
    n c: call(ids = ids % size(O) + ((iota(n) - start(n)) * local(c) + iota(c) - start(c)) * size(O))
  examples: ["x=2x2x2 ids=2x2x2:int64=[0,3,5,6,9,10,12,15] kernel_shape=[2] strides=[2] -> 2x2x4"]

# ==== PyTorch's and MindSpore's

# ---- Reading
- ops: [aten.index_select.default, mindspore.Gather, mindspore.IndexSelect, mindspore.SparseGatherV2]
  like: onnx.Gather
  args:
    aten: x, ids, *, dim as axis
    mindspore.IndexSelect: x, ids, *, dim as axis
    mindspore: x, ids, axis, *, batch_dims == 0
  covers: x.rank > 0 and ids.rank > 0
  examples: ["x=9x6 ids=4:int64=0..9 axis=0 -> 4x6", "x=3x9 ids=2x4:int32=0..9 axis=1 -> 3x2x4"]
- ops: [aten.embedding.default, mindspore.Embedding]
  like: onnx.Gather
  args:
    aten: x, ids, *, padding_idx = -1, scale_grad_by_freq == 0, sparse == 0
    mindspore: ids, x, *, padding_idx?, scale_grad_by_freq == 0, norm_type?
  in: {x: v B, ids: I}
  out: I B
  steps:
    v: |  # the padding row gets no gradient, so it is shifted too
      at = ids - start(v)
      mine = at >= 0 and at < local(v)
      padding = padding_idx - start(v) if given(padding_idx) else -1
      rows = call(ids = select(mine, at, 0), padding_idx = padding if padding >= 0 and padding < local(v) else none)
      select(mine, rows, 0)
  value:
  examples: ["x=9x6 ids=2x4:int64=0..9 -> 2x4x6", "x=9x6 ids=4:int64=0..9 padding_idx=7 -> 4x6"]
- ops: [mindspore.EmbeddingLookup]  # it gives zeros for the rows that it lacks
  like: aten.embedding.default
  args: x, ids, offset
  steps:
    v: call(offset = offset + start(v))
  examples: ["x=9x6 ids=2x4:int32=0..12 offset=2 -> 2x4x6"]
- ops: [aten.gather.default, mindspore.GatherD]
  like: onnx.GatherElements
  args: x, ids, *, dim as axis, sparse_grad == 0
  covers: x.rank > 0 and ids.rank == x.rank
  examples: ["x=4x9 ids=4x2:int64=0..9 axis=1 -> 4x2", "x=9x5 ids=2x3:int64=0..9 axis=0 -> 2x3"]
- ops: [aten.take_along_dim.default]
  like: aten.gather.default
  covers: given(axis) and x.rank > 0 and ids.rank == x.rank
  in: {ids: A i@axis B, x: A v@axis B}
  examples: ["x=4x9 ids=4x2:int64=-9..9 axis=1 -> 4x2"]
- ops: [mindspore.GatherNd]
  like: onnx.GatherND
  examples: ["x=5x6x3 ids=4x2:int64=0..5 -> 4x3"]

- ops: [aten.index.Tensor, mindspore.Index]  # x[:, i, j]: the indices are adjacent, and are not masks
  like: onnx.Gather
  args: x, ids...
  covers: ids.dtype == int64 or ids.dtype == int32
  let: {first: skipped(ids), count: len(ids)}
  in: {x: "A#first V#count B", ids...: ~I}
  reduce: {V: sum}
  whole: [V if count > 1]
  steps:
    V if count == 1: |
      at = select(ids < 0, ids + size(V), ids) - start(V)
      mine = at >= 0 and at < local(V)
      select(mine, call(ids = select(mine, at, 0)), 0)
  value:
  examples:
    - x=9x6 ids=2x4:int64=-9..9 -> 2x4x6
    - x=3x9x2 ids=none,4:int64=0..9 -> 3x4x2
    - x=5x7x3 ids=4x1:int64=0..5,6:int64=0..7 -> 4x6x3

# ---- Writing. Other ranks' updates go to a spare position, which is then dropped.
- ops: [aten.index_put.default, aten.index_put_.default, aten._index_put_impl_.default]
  args: x, ids..., updates, *, accumulate = 0
  covers: ids.dtype == int64 or ids.dtype == int32
  let: {first: skipped(ids), count: len(ids), depth: ids.rank}
  in: {x: "A#first V#count B", ids...: "~I#depth", updates: "~A ~I#depth ~B"}
  out: same(x)
  reduce: {I: sum}
  once: [x]
  whole: [V if count > 1, I if not accumulate]
  linear: [x and updates]
  passes: [unsafe]
  steps:
    V if count == 1: |
      at = select(ids < 0, ids + size(V), ids) - start(V)
      trim(call(x = extend(x, V), ids = select(at >= 0 and at < local(V), at, local(V))), V)
  examples:
    - x=9x6 ids=4:int64=distinct(0..9) updates=4x6
    - x=3x9x2 ids=none,4:int64=-9..9 updates=4x1 accumulate=1
    - x=5x7x3 ids=4x1:int64=0..5,6:int64=0..7 updates=4x6x3 accumulate=1
- ops: [aten.index_copy.default, aten.index_copy_.default]
  args: x, ids, updates, *, dim as axis
  covers: x.rank > 0 and ids.rank == 1
  in: {x: A v@axis B, ids: i, updates: A i B}
  out: A v B
  linear: [x and updates]
  steps:
    v: |
      at = ids - start(v)
      trim(call(x = extend(x, v), ids = select(at >= 0 and at < local(v), at, local(v))), v)
  examples: ["x=3x9x2 ids=4:int64=distinct(0..9) updates=3x4x2 axis=1"]
- ops: [aten.index_add.default, aten.index_add_.default]
  like: aten.index_copy.default
  reduce: {i: sum}
  once: [x]
  passes: [alpha]
  examples: ["x=3x9x2 ids=4:int64=0..9 updates=3x4x2 axis=1 alpha=2"]
- ops: [mindspore.ScatterAdd, mindspore.ScatterDiv, mindspore.ScatterMax, mindspore.ScatterMin, mindspore.ScatterMul,
        mindspore.ScatterSub, mindspore.ScatterUpdate]
  like: aten.index_copy.default
  args: x, ids, updates
  covers:
  in: {x: v B, ids: I, updates: I B}
  out: v B
  linear: []
  passes: [use_locking]
  examples: ["x=9x6 ids=2x2:int32=distinct(0..9) updates=2x2x6"]
- ops: [mindspore.InplaceAdd, mindspore.InplaceSub, mindspore.InplaceUpdate]
  in: {x: v B, updates: i B}
  out: v B
  whole: [v]
  linear: [x and updates]
  passes: [indices]
  examples: ["x=9x6 updates=2x6 indices=[7,1]"]

- ops: [aten.scatter.src, aten.scatter.value, aten.scatter_.src, aten.scatter_.value]
  like: onnx.Scatter
  args: x, ids, updates?, *, dim as axis
  covers: x.rank > 0 and ids.rank == x.rank
  in: {ids: A i@axis B, updates: ">=A >=i >=B", x: ">=A v@axis >=B"}
  linear: [x and updates if updates]
  passes: [value]
  examples:
    - x=4x9 ids=4x2:int64=distinct(0..9) updates=4x2 axis=1 -> 4x9
    - x=9x4 ids=2x3:int64=distinct(0..9) updates=5x3 axis=0 -> 9x4
    - x=4x9 ids=4x2:int64=0..9 value=2.5 axis=1 -> 4x9
- ops: [aten.scatter_add.default, aten.scatter_add_.default]
  like: aten.scatter.src
  reduce: {i: sum}
  once: [x]
- ops: [aten.scatter_reduce.two, aten.scatter_reduce_.two]
  like: aten.scatter.src
  linear: []
  passes: [include_self, reduce]
  examples: ["x=4x9 ids=4x5:int64=0..9 updates=4x5 axis=1 reduce=amax",
             "x=9x4 ids=6x4:int64=0..9 updates=6x4 axis=0 reduce=mean include_self=0"]
- ops: [mindspore.ScatterNdAdd, mindspore.ScatterNdSub, mindspore.ScatterNdUpdate, mindspore.TensorScatterDiv,
        mindspore.TensorScatterMul, mindspore.TensorScatterUpdate]
  like: onnx.ScatterND
  args: x, ids, updates
  reduce:
  once:
  linear: []
  passes: [use_locking]
  examples: ["x=9x4 ids=3x1:int32=distinct(0..9) updates=3x4", "x=6x7x3 ids=3x2:int32=distinct(0..6) updates=3x3"]
- ops: [mindspore.TensorScatterAdd, mindspore.TensorScatterSub]
  like: mindspore.ScatterNdAdd
  reduce: {I: sum}
  once: [x]
  linear: [x and updates]
- {ops: [mindspore.TensorScatterMax], like: mindspore.ScatterNdAdd, reduce: {I: max}}
- {ops: [mindspore.TensorScatterMin], like: mindspore.ScatterNdAdd, reduce: {I: min}}

# ---- Sums into v rows
- ops: [aten.embedding_dense_backward.default]
  args: x, ids, *, num_weights, padding_idx, scale_grad_by_freq == 0
  in: {x: I e, ids: I}
  sizes: {num_weights: v}
  out: v e
  reduce: {I: sum}
  linear: [x]
  flops: I e
  steps:
    v: |
      at = ids - start(v)
      mine = at >= 0 and at < local(v) and ids != padding_idx
      call(x = select(mine, x, 0), ids = select(mine, at, 0), padding_idx = -1)
  examples: ["x=2x4x6 ids=2x4:int64=0..9 num_weights=9 padding_idx=2 scale_grad_by_freq=0 -> 9x6"]
- ops: [mindspore.UnsortedSegmentSum]
  args: x, ids, num_segments
  in: {ids: I, x: I B}
  sizes: {num_segments: v}
  out: v B
  dtype: x
  reduce: {I: sum}
  linear: [x]
  flops: I B
  steps:
    v: |  # a negative segment is passed over
      at = ids - start(v)
      call(ids = select(at >= 0 and at < local(v), at, -1))
  examples: ["x=8x6 ids=8:int32=0..5 num_segments=5 -> 5x6"]
- {ops: [mindspore.UnsortedSegmentMax], like: mindspore.UnsortedSegmentSum, reduce: {I: max}, linear: []}
- {ops: [mindspore.UnsortedSegmentMin], like: mindspore.UnsortedSegmentMax, reduce: {I: min}}
- {ops: [mindspore.UnsortedSegmentProd], like: mindspore.UnsortedSegmentMax, reduce: {I: prod}}

# ---- Classes
- ops: [aten.one_hot.default]
  args: ids, *, num_classes = -1
  covers: num_classes > 0
  in: {ids: I}
  sizes: {num_classes: v}
  out: I v
  steps:
    v: ids == iota(v)
  examples: ["ids=4x3:int64=0..7 num_classes=7 -> 4x3x7:int64"]
- ops: [mindspore.OneHotExt]
  like: mindspore.OneHot
  args: ids, num_classes as depth, on_value, off_value, *, axis = -1
  covers: depth > 0
- ops: [aten.bucketize.Tensor]
  args: x, boundaries, *, out_int32 = 0
  in: {x: B, boundaries: v}
  out: B
  dtype: int32 if out_int32 else int64
  reduce: {v: sum}  # it counts the boundaries that lie below
  passes: [right]
  examples: ["x=4x6 boundaries=5=[-2,-1,0,0.5,1] -> 4x6:int64", "x=6 boundaries=3=[-1,0,1] out_int32=1 right=1"]
- ops: [aten.searchsorted.Tensor]
  args: boundaries, x, *, out_int32 = 0
  in: {boundaries: v if boundaries.rank == 1 else B v, x: B s if x.rank else scalar}
  out: same(x)
  dtype: int32 if out_int32 else int64
  reduce: {v: sum}
  passes: [right, side]
  examples: ["boundaries=5=[-2,-1,0,0.5,1] x=4x6", "boundaries=2x3=[-1,0,1,0,1,2] x=2x6 right=1"]
- ops: [aten.histc.default]
  args: x, *, bins = 100, min as low = 0, max as high = 0
  in: {x: X}
  sizes: {bins: v}
  out: v
  reduce: {X: sum}
  whole: [v, X if low == high]  # then the range is the data's
  flops: X
  examples: ["x=4x6 bins=5 low=-2 high=2 -> 5", "x=4x6 bins=5 -> 5"]
