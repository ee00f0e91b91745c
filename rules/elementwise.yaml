# Operators that work element by element. B stands for all the dimensions, and ~ lets an operand broadcast.

# ---- One operand
- ops: [onnx.Acos, onnx.Acosh, onnx.Asin, onnx.Asinh, onnx.Atan, onnx.Atanh, onnx.Celu, onnx.Cos, onnx.Cosh, onnx.Elu,
        onnx.Erf, onnx.Gelu, onnx.HardSigmoid, onnx.HardSwish, onnx.LeakyRelu, onnx.Mish, onnx.Round, onnx.Selu,
        onnx.Shrink, onnx.Sigmoid, onnx.Sign, onnx.Sin, onnx.Sinh, onnx.Softplus, onnx.Softsign, onnx.Swish, onnx.Tan,
        onnx.Tanh, onnx.ThresholdedRelu, com.microsoft.Gelu, com.microsoft.QuickGelu, mindspore.GeLU]
  in: {x: B}
  out: B
  passes: [alpha, approximate, beta, bias, gamma, lambd]
  saves: {onnx.Sigmoid: [out], onnx.Tanh: [out]}
  examples: ["x=4x6 -> 4x6"]
- {ops: [onnx.BitwiseNot], like: onnx.Sin, examples: ["x=4x6:int32 -> 4x6:int32"]}
- {ops: [onnx.Abs], like: onnx.Sin, value: abs(x)}
- {ops: [onnx.Ceil], like: onnx.Sin, value: ceil(x)}
- {ops: [onnx.Exp], like: onnx.Sin, saves: [out], value: exp(x)}
- {ops: [onnx.Floor], like: onnx.Sin, value: floor(x)}
- {ops: [onnx.Log], like: onnx.Sin, value: log(x)}
- {ops: [onnx.Neg], like: onnx.Sin, linear: [x], value: -x}
- {ops: [onnx.Not], like: onnx.Sin, value: x == 0, examples: ["x=4x6:bool -> 4x6:bool"]}
- {ops: [onnx.Reciprocal], like: onnx.Sin, value: 1 / x}
- {ops: [onnx.Relu, mindspore.ReLU], like: onnx.Sin, saves: [out], value: "maximum(x, 0)"}
- {ops: [onnx.Sqrt], like: onnx.Sin, saves: [out], value: sqrt(x)}
- {ops: [onnx.Identity], like: onnx.Sin, linear: [x], aliases: x, value: x}

- ops: [onnx.IsInf, onnx.IsNaN]
  like: onnx.Sin
  dtype: bool
  passes: [detect_negative, detect_positive]
  examples: ["x=4x6 -> 4x6:bool"]

- ops: [onnx.Cast]
  args: x, *, to
  in: {x: B}
  out: B
  dtype: to
  linear: [x]  # only between floats, as always
  passes: [round_mode, saturate]
  saves: []
  value: x
  examples: ["x=4x6 to=7 -> 4x6:int64"]
- ops: [onnx.CastLike]
  like: onnx.Cast
  args: x, to
  in: {x: B, to: T}
  examples: ["x=4x6 to=scalar:int64 -> 4x6:int64"]
- {ops: [onnx.BitCast], like: onnx.Cast, linear: [], value: , examples: ["x=4x6 to=6 -> 4x6:int32"]}

- ops: [onnx.RegexFullMatch]
  like: onnx.IsInf
  passes: [pattern]
  examples: ["x=4x6:string pattern=[1-3] -> 4x6:bool"]

- ops: [com.microsoft.BiasGelu, com.microsoft.FastGelu]
  args: x, bias?
  in: {x: B n, bias: n}
  out: B n
  examples: ["x=4x3x6 bias=6 -> 4x3x6"]

- ops: [com.microsoft.ScaledSiLU]
  args: x, scale?
  in: {x: B, scale: ~1}
  out: B
  passes: [alpha]
  examples: ["x=4x6 scale=scalar -> 4x6"]

- ops: [onnx.Clip]
  args: x, min as low?, max as high?
  in: {x: B, low: ~1, high: ~1}
  out: B
  value: |
    raised = maximum(x, low) if given(low) else x
    minimum(raised, high) if given(high) else raised
  examples: ["x=4x6 high=scalar -> 4x6"]

- ops: [onnx.Dropout]  # only as inference runs it
  args: x, ratio?, training_mode == 0
  in: {x: B}
  out: {y: B, mask: B}
  dtype: {mask: bool if opset >= 10 else x}
  passes: [seed]
  saves: []
  keeps_mask: true
  examples: ["x=4x6 -> 4x6 4x6:bool"]

# ---- Two operands
- ops: [onnx.BitShift, onnx.BitwiseAnd, onnx.BitwiseOr, onnx.BitwiseXor]
  in: {a: ~B, b: ~B}
  out: B
  passes: [direction]
  examples: ["a=4x1x6:uint32 b=5x6:uint32 -> 4x5x6:uint32", "a=4x6:uint32 b=6:uint32 direction=LEFT -> 4x6:uint32"]
- {ops: [onnx.SwiGLU], like: onnx.BitwiseOr, passes: [alpha], examples: ["a=4x6 b=4x6 -> 4x6"]}
- {ops: [onnx.StringConcat], like: onnx.BitwiseOr, examples: ["a=4x6:string b=6:string -> 4x6:string"]}

- ops: [onnx.Add, mindspore.Add]
  in: {a: ~B, b: ~B}
  out: B
  linear: [a and b]  # two pending sums add up to a pending sum, so the all-reduce can wait
  value: a + b
  examples: ["a=4x1x6 b=5x6 -> 4x5x6"]
- {ops: [onnx.Sub, mindspore.Sub], like: onnx.Add, value: a - b}
- {ops: [onnx.Mul, mindspore.Mul], like: onnx.Add, linear: [a, b], value: a * b}  # either one, not both
- {ops: [onnx.Div], like: onnx.Add, linear: [a], value: a / b}
- {ops: [onnx.Pow], like: onnx.Add, linear: [], value: "pow(a, b)"}
- ops: [onnx.PRelu]
  like: onnx.Pow
  in: {a: B, b: ~B}
  value: "select(a < 0, a * b, a)"
  examples: ["a=4x6 b=6 -> 4x6"]
- ops: [onnx.Mod]
  like: onnx.Pow
  args: a, b, *, fmod = 0
  value: select(a < 0, -(abs(a) % abs(b)), abs(a) % abs(b)) if fmod else a % b
  examples: ["a=4x1:int64=-9..9 b=6:int64=1..5 -> 4x6:int64", "a=4x6 b=6=1..3 fmod=1 -> 4x6"]

- {ops: [mindspore.Maximum], like: onnx.Pow, value: "maximum(a, b)"}
- {ops: [mindspore.Minimum], like: onnx.Pow, value: "minimum(a, b)"}

# ---- Comparisons and logic
- ops: [onnx.Equal, mindspore.Equal]
  in: {a: ~B, b: ~B}
  out: B
  dtype: bool
  value: a == b
  examples: ["a=4x1x6 b=5x6 -> 4x5x6:bool"]
- {ops: [mindspore.NotEqual], like: onnx.Equal, value: a != b}
- {ops: [onnx.Greater, mindspore.Greater], like: onnx.Equal, value: a > b}
- {ops: [onnx.GreaterOrEqual, mindspore.GreaterEqual], like: onnx.Equal, value: a >= b}
- {ops: [onnx.Less, mindspore.Less], like: onnx.Equal, value: a < b}
- {ops: [onnx.LessOrEqual, mindspore.LessEqual], like: onnx.Equal, value: a <= b}
- ops: [mindspore.ApproximateEqual]
  like: onnx.Equal
  args: a, b, *, tolerance = 1e-5
  in: {a: B, b: B}  # no ~, so the shapes must be equal
  value: abs(a - b) < tolerance
  examples: ["a=4x6 b=4x6 tolerance=0.5 -> 4x6:bool"]

- {ops: [onnx.And], like: onnx.Equal, value: "select(a, b, 0)", examples: ["a=4x1:bool b=6:bool -> 4x6:bool"]}
- {ops: [onnx.Or], like: onnx.And, value: "select(a, 1, b)"}
- {ops: [onnx.Xor], like: onnx.And, value: a != b}

- ops: [com.microsoft.GatedAdd]  # a + b * gate, with one gate for each row
  in: {a: B n, b: B n, gate: B 1}
  out: B n
  linear: [a and b]
  examples: ["a=4x3x6 b=4x3x6 gate=4x3x1 -> 4x3x6"]

- ops: [onnx.Where]
  in: {condition: ~B, a: ~B, b: ~B}
  out: B
  dtype: a
  linear: [a and b]
  saves: [condition]
  value: select(condition, a, b)
  examples: ["condition=4x1:bool a=6 b=scalar -> 4x6"]

# ---- Any number of operands
- ops: [onnx.Max]
  in: {xs...: ~B}
  out: B
  value: maximum(xs)
  examples: ["xs=4x1,6,4x6 -> 4x6"]
- {ops: [onnx.Min], like: onnx.Max, value: minimum(xs)}
- {ops: [onnx.Mean, onnx.Sum], like: onnx.Max, linear: [xs], value: }
