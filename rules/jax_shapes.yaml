# JAX's primitives that make, rearrange and index tensors. Nested parameters arrive as flat lists, and each field of a
# `dimension_numbers` as an attribute. jax.reshape is a plugin.

- plugin: [jax.reshape]
  examples: ["6x8 new_sizes=[2,24] -> 2x24"]

# ---- Making
- ops: [jax.empty]
  args: "*, shape, dtype as to"
  sizes: {shape: S}
  out: S
  dtype: to
  flops: 0
  examples: ["shape=[2,5] to=int32 -> 2x5:int32"]
- ops: [jax.iota]
  like: jax.empty
  args: "*, shape, dtype as to, dimension"
  sizes: {shape: A s@dimension B}
  out: A s B
  steps: {s: iota(s)}
  examples: ["shape=[2,5] to=int32 dimension=1 -> 2x5:int32"]

- ops: [jax.broadcast_in_dim]
  args: x, *, shape, broadcast_dimensions as kept = []
  in: {x: ~S}
  sizes: {shape: N S@kept}
  out: N S@kept
  linear: [x]
  aliases: x  # XLA fuses it into its readers
  examples: ["x=4x1 shape=[4,2,5] kept=[0,2] -> 4x2x5", "x=scalar shape=[5] kept=[] -> 5"]
- ops: [jax.tile]
  args: x, *, reps
  in: {x: S}
  sizes: {reps: R}
  out: (R S)
  linear: [x]
  flops: 0
  examples: ["x=4x3 reps=[1,2] -> 4x6"]

# ---- Rearranging
- ops: [jax.transpose]
  args: x, *, permutation
  in: {x: P@permutation}
  out: P
  linear: [x]
  flops: 0
  examples: ["x=4x2x5 permutation=[2,0,1] -> 5x4x2"]
- ops: [jax.squeeze]
  args: x, *, dimensions
  in: {x: K 1@dimensions}
  out: K
  linear: [x]
  aliases: x
  examples: ["x=2x1x5 dimensions=[1] -> 2x5"]
- ops: [jax.rev]
  args: x, *, dimensions
  in: {x: K R@dimensions}
  out: same(x)
  whole: [R]
  linear: [x]
  flops: 0
  examples: ["x=4x5 dimensions=[0]"]
- ops: [jax.concatenate]
  args: xs..., *, dimension as axis
  in: {xs...: A s@axis B}
  out: A sum(s) B
  linear: [xs]
  flops: 0
  examples: ["xs=2x2,2x5 axis=1 -> 2x7", "xs=4x2,4x2 axis=0 -> 8x2"]
- ops: [jax.split]
  args: x, *, sizes as pieces, axis
  in: {x: A sum(s)@axis B}
  sizes: {pieces: s}
  out: {ys...: A s B}
  linear: [x]
  flops: 0
  examples: ["x=2x12 pieces=[8,4] axis=1 -> 2x8 2x4"]
- ops: [jax.stack]
  args: xs..., *, axis
  let: {count: len(xs)}
  in: {xs...: K}
  sizes: {count: n}
  out: K n@axis
  linear: [xs]
  flops: 0
  examples: ["xs=2x5,2x5,2x5 axis=1 -> 2x3x5"]
- ops: [jax.unstack]
  args: x, *, axis
  in: {x: A s@axis B}
  out: {ys...: A B}
  outputs: size(s)
  linear: [x]
  aliases: x
  examples: ["x=2x3x5 axis=1 -> 2x5 2x5 2x5"]

# ---- Slices. K is the dimensions that are left as they are, and only those split.
- ops: [jax.slice]
  args: x, *, start_indices as first, limit_indices as limit, strides = 1
  let:
    lengths: (limit - first + strides - 1) // strides
    cut: nonzero(lengths != x.shape)
    cut_lengths: lengths[cut]
  in: {x: K S@cut}
  sizes: {limit: K L@cut, cut_lengths: T}
  out: K T@cut
  linear: [x]
  flops: 0
  samples: [x]
  examples: ["x=5x9x2 first=[0,1,0] limit=[5,8,2] strides=[1,2,1] -> 5x4x2"]
- ops: [jax.pad]
  args: x, fill, *, padding_config as config
  let:
    low: config[range(x.rank) * 3]
    high: config[range(x.rank) * 3 + 1]
    between: config[range(x.rank) * 3 + 2]
    cut: nonzero(abs(low) + abs(high) + between)
    cut_lengths: (x.shape + low + high + between * maximum(x.shape - 1, 0))[cut]
  in: {x: K S@cut, fill: scalar}
  sizes: {cut_lengths: T}
  out: K T@cut
  linear: [x and fill]
  flops: 0
  examples: ["x=5x4x2 fill=scalar config=[0,0,0,2,-1,1,0,0,0] -> 5x8x2"]
- ops: [jax.dynamic_slice]  # a start is clamped, and so is 0 along K
  args: x, starts...?, *, slice_sizes as lengths
  let: {cut: nonzero(lengths != x.shape)}
  in: {x: K S@cut, starts...: scalar}
  sizes: {lengths: K T@cut}
  out: K T@cut
  whole: [T]
  linear: [x]
  flops: 0
  samples: [x]
  examples: ["x=5x9 starts=scalar:int32,scalar:int32 lengths=[5,3] -> 5x3"]
- ops: [jax.dynamic_update_slice]
  args: x, update, starts...?
  in: {update: B, x: ">=B", starts...: scalar}
  out: same(x)
  linear: [x and update]
  flops: 0
  examples: ["x=5x9 update=5x3 starts=scalar:int32,scalar:int32 -> 5x9"]

# ---- Gathers and scatters. The indices have the dimensions N, which the operand has too, then I, and last the
# components t of an index. The operand's V are indexed and dropped, and its W are taken whole.
- ops: [jax.gather]
  args: >-
    x, ids, *, offset_dims as offsets = [], collapsed_slice_dims as dropped = [], start_index_map as indexed = [],
    operand_batching_dims as x_batch = [], start_indices_batching_dims as ids_batch = [], slice_sizes as lengths,
    mode = 'PROMISE_IN_BOUNDS', indices_are_sorted?, unique_indices?
  let:
    rank: len(offsets) + ids.rank - 1
    # Bit d of a sum of powers says whether a list has d, so these are the dimensions that the lists lack.
    windows: nonzero(1 - sum(pow(2, [dropped, x_batch])) // pow(2, range(x.rank)) % 2)
    from_ids: nonzero(1 - sum(pow(2, offsets)) // pow(2, range(rank)) % 2)
    is_whole: lengths[windows] == x.shape[windows]
    whole_dims: windows[nonzero(is_whole)]
    whole_at: offsets[nonzero(is_whole)]
    part_at: offsets[nonzero(1 - is_whole)]
    batch_at: from_ids[ids_batch]
    # An output places one run by its anchor, and the others must be in order.
    batch_leads: sum(abs(ids_batch - range(len(ids_batch)))) == 0 and min([part_at, rank]) > max([from_ids, -1])
    windows_trail: min([offsets, rank]) == ids.rank - 1 and min([part_at, rank]) > max([whole_at, -1])
    is_lookup: len(dropped) == len(indexed) and len(dropped) > 0 and sum(abs(dropped - indexed)) == 0
  covers: batch_leads or windows_trail
  in: {x: N@x_batch V@dropped W@whole_dims S, ids: N@ids_batch I t}
  sizes: {lengths: Ones@x_batch Units@dropped W@whole_dims P}
  out: N I W@whole_at P if batch_leads else N@batch_at I W P
  whole: [P, t]
  flops: 0
  samples: [x]
  steps:
    V if is_lookup and is_float(x): |  # the nearest shard's kernel clips or fills an index that is out of bounds
      nearest = minimum(maximum(ids, 0), sizes(V, t) - 1) - starts(V, t)
      mine = min(nearest >= 0 and nearest < locals(V, t), t)
      sum(select(mine, call(ids = ids - starts(V, t)), 0), V)
  examples:
    - x=9x2 ids=5x1:int32=-2..11 offsets=[1] dropped=[0] indexed=[0] lengths=[1,2] mode=CLIP -> 5x2
    - x=2x9 ids=2x3x1:int32=-2..11 dropped=[1] indexed=[1] x_batch=[0] ids_batch=[0] lengths=[1,1] mode=FILL_OR_DROP
      -> 2x3
    - x=5x9x2 ids=3x1:int32=0..6 offsets=[0,2,3] indexed=[1] lengths=[5,4,2] mode=CLIP -> 5x3x4x2
    - x=9x2x4 ids=3x2x1:int32=0..9 offsets=[2] dropped=[0] indexed=[0] x_batch=[1] ids_batch=[1] lengths=[1,1,4]
      -> 3x2x4

- ops: [jax.scatter]
  args: >-
    x, ids, updates, *, update_window_dims as offsets = [], inserted_window_dims as dropped = [],
    scatter_dims_to_operand_dims as indexed = [], operand_batching_dims as x_batch = [],
    scatter_indices_batching_dims as ids_batch = [], mode = 'FILL_OR_DROP', indices_are_sorted?, unique_indices?
  let:
    from_ids: nonzero(1 - sum(pow(2, offsets)) // pow(2, range(updates.rank)) % 2)
    batch_at: from_ids[ids_batch]
    is_lookup: len(dropped) == len(indexed) and len(dropped) > 0 and sum(abs(dropped - indexed)) == 0
  in: {ids: N@ids_batch I t, updates: W@offsets N@batch_at I, x: "N@x_batch V@dropped >=W"}
  out: same(x)
  dtype: x
  whole: [V]
  passes: [update_consts, update_jaxpr]
  flops: N I W
  steps:
    V if is_lookup and mode != 'CLIP': call(ids = ids - starts(V, t), mode = 'FILL_OR_DROP')
  examples:
    - x=9x2 ids=5x1:int32=distinct(-2..11) updates=5x2 offsets=[1] dropped=[0] indexed=[0] -> 9x2
    - x=2x9 ids=2x3x1:int32=distinct(0..9) updates=2x3 dropped=[1] indexed=[1] x_batch=[0] ids_batch=[0] -> 2x9
- ops: [jax.scatter_add, jax.scatter_sub]
  like: jax.scatter
  reduce: {I: sum}
  once: [x]
  examples:
    - x=9x2 ids=5x1:int32=-2..11 updates=5x2 offsets=[1] dropped=[0] indexed=[0] -> 9x2
    - x=2x9 ids=4x2x1:int32=0..9 updates=4x3x2 offsets=[1] indexed=[1] x_batch=[0] ids_batch=[1] mode=CLIP -> 2x9
- {ops: [jax.scatter_max], like: jax.scatter_add, reduce: {I: max}}
- {ops: [jax.scatter_min], like: jax.scatter_add, reduce: {I: min}}
- {ops: [jax.scatter_mul], like: jax.scatter_add, reduce: {I: prod}}
