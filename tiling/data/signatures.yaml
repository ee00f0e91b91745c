# The kernels' signatures, by MindSpore's operator name.
#
#   in, out  slots in order. `x*` is dynamic and holds any number of tensors; `x?` is optional
#   attrs    what is copied to the node, in order: its `name` there, the operator's name for it (`from`), the type that
#            it is converted to (`as`: bool, float or list), and a `default`
#   shape    how the outputs' shapes follow from the inputs (tiling/infer.cpp)
#   dtype    the output's, if not that of the inputs: bool, select, cast, or first where the inputs may differ
#   tiler    elementwise, broadcast, fill, reduce, matmul, copy, gather or rows. Without one, only CANN can tile it
#   combine  how a reduction joins two partial results: sum, prod or pick (one of the two)
#   suffix   added to the type
#
# Of an operator's signatures, a call takes the first that has room for its inputs, or else the last.

- {ops: [Abs, Neg, Sqrt, Rsqrt, Square, Reciprocal, Tanh, Sigmoid, ReLU, GeLU, HSwish, Softplus, Softsign, Erf,
         Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh, Atanh, Floor, Ceil, Round, Sign, LogicalNot,
         ZerosLike, OnesLike, SiLU, FastGeLU, ReLU6, HSigmoid, Mish, Identity],
   in: [x], out: [y], shape: same, tiler: elementwise}
- {ops: [IsNan, IsFinite], in: [x], out: [y], shape: same, dtype: bool, tiler: elementwise}
- {ops: [Cast], in: [x], out: [y], shape: same, dtype: cast, tiler: elementwise}
- {ops: [Exp, Log], in: [x], out: [y], shape: same, tiler: elementwise,
   attrs: [{name: base, as: float}, {name: scale, as: float}, {name: shift, as: float}]}
- {ops: [CeLU], in: [x], out: [y], attrs: [{name: alpha, as: float}], shape: same, tiler: elementwise}
- {ops: [Muls], in: [x], out: [y], attrs: [{name: value, from: other, as: float}], shape: same, tiler: elementwise}
- {ops: [HSwishGrad], in: [grad, x], out: [y], shape: same, tiler: elementwise}
- {ops: [AddN], in: [x*], out: [y], attrs: [{name: n}], shape: same, tiler: elementwise}
- {ops: [Select], in: [condition, x1, x2], out: [y], shape: same, dtype: select, tiler: elementwise}
- {ops: [ApproximateEqual], in: [x1, x2], out: [y], attrs: [{name: tolerance, as: float}],
   shape: same, dtype: bool, tiler: elementwise}

- {ops: [Add, Sub, Div, Maximum, Minimum, LogicalAnd, LogicalOr],
   in: [x1, x2], out: [y], shape: broadcast, tiler: broadcast}
- {ops: [Pow], in: [x1, x2], out: [y], shape: broadcast, dtype: first, tiler: broadcast}
- {ops: [Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual],
   in: [x1, x2], out: [y], shape: broadcast, dtype: bool, tiler: broadcast}
- {ops: [Mul], in: [x, y], out: [output], shape: broadcast, tiler: broadcast}
- {ops: [RealDiv], in: [x, y], out: [z], shape: broadcast, tiler: broadcast}
- {ops: [SelectV2], in: [condition, then, else], out: [y], shape: broadcast, dtype: select, tiler: broadcast}
- {ops: [BiasAdd], in: [x, bias], out: [y], attrs: [{name: data_format}], shape: bias_add, tiler: broadcast}
- {ops: [DynamicBroadcastTo], in: [x, shape], out: [y], shape: broadcast_to, tiler: broadcast}
- {ops: [FillV2], in: [dims, value], out: [y], shape: fill, tiler: fill}

# A reduction's axes are an attribute, or else its second input.
- {ops: [ReduceSum, ReduceMean], suffix: D, in: [x], out: [y], shape: reduce, tiler: reduce, combine: sum,
   attrs: &with_axes [{name: axes, from: axis, as: list}, &keep_dims {name: keep_dims, as: bool}]}
- {ops: [ReduceProd], suffix: D, in: [x], out: [y], attrs: *with_axes, shape: reduce, tiler: reduce, combine: prod}
- {ops: [ReduceMax, ReduceMin], suffix: D, in: [x], out: [y], attrs: *with_axes, shape: reduce, tiler: reduce}
- {ops: [ReduceAll, ReduceAny], suffix: D, in: [x], out: [y], attrs: *with_axes,
   shape: reduce, dtype: bool, tiler: reduce}
- {ops: [ReduceSum, ReduceMean], in: [x, axes], out: [y], attrs: [*keep_dims],
   shape: reduce, tiler: reduce, combine: sum}
- {ops: [ReduceProd], in: [x, axes], out: [y], attrs: [*keep_dims], shape: reduce, tiler: reduce, combine: prod}
- {ops: [ReduceMax, ReduceMin], in: [x, axes], out: [y], attrs: [*keep_dims], shape: reduce, tiler: reduce}
- {ops: [ReduceAll, ReduceAny], in: [x, axes], out: [y], attrs: [*keep_dims], shape: reduce, dtype: bool, tiler: reduce}
- {ops: [ArgMaxWithValue, ArgMinWithValue], in: [x], out: [indice, values],
   attrs: [{name: dimension, from: axis}, *keep_dims], shape: arg_reduce, tiler: reduce}

- {ops: [MatMul], in: [x1, x2, 'bias?'], out: [y], shape: matmul, tiler: matmul,
   attrs: [{name: transpose_x1, from: transpose_a, as: bool, default: false},
           {name: transpose_x2, from: transpose_b, as: bool, default: false}]}
- {ops: [BatchMatMul, BatchMatMulExt, MatMulExt], in: [x1, x2, 'bias?'], out: [y], shape: batch_matmul, tiler: matmul,
   attrs: [{name: adj_x1, from: transpose_a, as: bool, default: false},
           {name: adj_x2, from: transpose_b, as: bool, default: false}]}

- {ops: [Transpose, TransposeNOD], in: [x, perm], out: [y], shape: transpose, tiler: copy}
- {ops: [Slice], in: [x, offsets, size], out: [y], shape: slice, tiler: copy}
- {ops: [StridedSlice], in: [x, begin, end, strides], out: [y], shape: strided_slice, tiler: copy,
   attrs: [{name: begin_mask}, {name: end_mask}, {name: ellipsis_mask}, {name: new_axis_mask},
           {name: shrink_axis_mask}]}
- {ops: [Gather, SparseGatherV2], in: [x, indices, axis], out: [y], attrs: [{name: batch_dims}],
   shape: gather, dtype: first, tiler: gather}

- {ops: [Softmax, LogSoftmax], in: [x], out: [y], attrs: [{name: axes, from: axis, as: list}],
   shape: softmax, tiler: rows}
- {ops: [LayerNorm], in: [x, gamma, beta], out: [y, mean, variance], shape: layer_norm, dtype: first, tiler: rows,
   attrs: [{name: begin_norm_axis}, {name: begin_params_axis}, {name: epsilon, as: float}]}

- {ops: [Concat], in: [input_values*], out: [output_data], attrs: [{name: axis}], shape: concat}
- {ops: [Split], in: [value], out: [output*], attrs: [{name: axis}, {name: output_num}], shape: split}
- {ops: [Pad], in: [x], out: [y], shape: pad}
- {ops: [Conv2D], in: [x, filter, 'bias?'], out: [y], shape: conv2d, dtype: first,
   attrs: [{name: strides, from: stride, as: list}, {name: pads, from: pad_list, as: list},
           {name: dilations, from: dilation, as: list}, {name: groups}]}
