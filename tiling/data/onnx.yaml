# ONNX operators, each as the operator of signatures.yaml that gives it an Ascend type.
#
#   attrs     ONNX's attribute names, and the operator's for them. Others keep their names
#   defaults  ONNX's defaults, by ONNX's names, where the operator's differ
#   only      attributes that must have these values, if they are set, for the two to compute the same
#   prepare   a step that restates the inputs (tiling/onnx.cpp)

Abs: Abs
Acos: Acos
Acosh: Acosh
Add: Add
And: LogicalAnd
Asin: Asin
Asinh: Asinh
Atan: Atan
Atanh: Atanh
Cast: {op: Cast, attrs: {to: dst_type}}
Ceil: Ceil
Celu: CeLU
Concat: Concat
ConstantOfShape: {op: FillV2, prepare: fill_value}
Cos: Cos
Cosh: Cosh
Div: Div
Equal: Equal
Erf: Erf
Exp: Exp
Expand: {op: DynamicBroadcastTo, prepare: full_shape}
Floor: Floor
Gelu: GeLU
Greater: Greater
GreaterOrEqual: GreaterEqual
HardSwish: HSwish
IsNaN: IsNan
Less: Less
LessOrEqual: LessEqual
Log: Log
Max: Maximum
Min: Minimum
Mul: Mul
Neg: Neg
Not: LogicalNot
Or: LogicalOr
Pow: Pow
Reciprocal: Reciprocal
Relu: ReLU
Round: Round
Sigmoid: Sigmoid
Sign: Sign
Sin: Sin
Sinh: Sinh
Softplus: Softplus
Softsign: Softsign
Sqrt: Sqrt
Sub: Sub
Sum: AddN
Tan: Tan
Tanh: Tanh
Where: SelectV2

ReduceSum:
  op: ReduceSum
  attrs: &reduce {axes: axis, keepdims: keep_dims, noop_with_empty_axes: skip_mode}
  defaults: &keep {keepdims: 1}
ReduceMax: {op: ReduceMax, attrs: *reduce, defaults: *keep}
ReduceMean: {op: ReduceMean, attrs: *reduce, defaults: *keep}
ReduceMin: {op: ReduceMin, attrs: *reduce, defaults: *keep}
ReduceProd: {op: ReduceProd, attrs: *reduce, defaults: *keep}
ArgMax: {op: ArgMaxWithValue, attrs: *reduce, defaults: *keep, only: {select_last_index: 0}}
ArgMin: {op: ArgMinWithValue, attrs: *reduce, defaults: *keep, only: {select_last_index: 0}}

Gemm: {op: MatMul, attrs: {transA: transpose_a, transB: transpose_b}, only: {alpha: 1, beta: 1}}
MatMul: {op: BatchMatMul, prepare: vectors_as_matrices}

Gather: {op: Gather, prepare: axis_as_input}
Transpose: {op: Transpose, prepare: order_as_input}
