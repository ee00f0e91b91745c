# PyTorch's and MindSpore's operators that work element by element. All their tensors broadcast against each other, so
# they differ only in the result's dtype and in what is linear. Each is tried on the examples that its kernel takes.

# ---- PyTorch: the dtype is the operands', promoted
- ops: [aten.__and__.Scalar, aten.__and__.Tensor, aten.__lshift__.Scalar, aten.__lshift__.Tensor, aten.__or__.Scalar,
        aten.__or__.Tensor, aten.__rshift__.Scalar, aten.__rshift__.Tensor, aten.__xor__.Scalar, aten.__xor__.Tensor,
        aten.addcmul.default, aten.bitwise_and.Scalar, aten.bitwise_and.Scalar_Tensor, aten.bitwise_and.Tensor,
        aten.bitwise_left_shift.Scalar_Tensor, aten.bitwise_left_shift.Tensor, aten.bitwise_left_shift.Tensor_Scalar,
        aten.bitwise_not.default, aten.bitwise_or.Scalar, aten.bitwise_or.Scalar_Tensor, aten.bitwise_or.Tensor,
        aten.bitwise_right_shift.Scalar_Tensor, aten.bitwise_right_shift.Tensor, aten.bitwise_right_shift.Tensor_Scalar,
        aten.bitwise_xor.Scalar, aten.bitwise_xor.Scalar_Tensor, aten.bitwise_xor.Tensor, aten.ceil.default,
        aten.celu.default, aten.clamp.default, aten.clamp_max.Tensor, aten.clamp_max.default, aten.clamp_min.Tensor,
        aten.clamp_min.default, aten.clip.default, aten.conj_physical.default, aten.elu.default, aten.floor.default,
        aten.floor_divide.Scalar, aten.floor_divide.default, aten.fmod.Scalar, aten.fmod.Tensor, aten.frac.default,
        aten.gelu.default, aten.hardsigmoid.default, aten.hardswish.default, aten.hypot.default,
        aten.leaky_relu.default, aten.lerp.Scalar, aten.lerp.Tensor, aten.log_sigmoid.default, aten.max.other,
        aten.maximum.default, aten.min.other, aten.minimum.default, aten.mish.default, aten.nan_to_num.default,
        aten.nextafter.default, aten.pow.Scalar, aten.pow.Tensor_Scalar, aten.pow.Tensor_Tensor, aten.relu.default,
        aten.relu6.default, aten.remainder.Scalar, aten.remainder.Scalar_Tensor, aten.remainder.Tensor,
        aten.round.decimals, aten.round.default, aten.selu.default, aten.sgn.default, aten.sign.default,
        aten.silu.default, aten.softplus.default, aten.square.default, aten.trunc.default]
  args: xs..., *, self as first?, other as second?, exponent as power?, min as low?, max as high?  # plain numbers
  in: {xs...: ~B}
  out: B
  dtype: promoted(xs, first, second, power, low, high)
  passes: [alpha, approximate, beta, decimals, eps, input_scale, max_val, min_val, n, nan, negative_slope, neginf, p,
           posinf, rounding_mode, scale, threshold, value, weight]
  saves: {aten.relu: [out]}
  examples:
    - xs=4x6
    - xs=6:int32
    - xs=4x1,6
    - xs=6:int32,6:int64=1..4
    - xs=6:float16,scalar:float64
    - xs=4x6,4x1,6
    - xs=6 second=2
    - xs=6:int32 second=2
    - xs=6:int32 second=1.5
    - xs=6:int32=1..4 first=2
    - xs=6 power=2
    - xs=6:int32 low=0.5
    - xs=6 high=0.5
    - xs=6 decimals=1
    - xs=6=1..3 p=2
    - xs=6=1..3 n=1
    - xs=4x6,6 weight=0.25
    - xs=4x6,6 rounding_mode=floor
    - xs=4x6,6:bool value=2.5
    - xs=4x6,6:bool,scalar
    - xs=6 value=2.5
    - xs=6 threshold=0.5 value=2.5

# Integers become floats.
- ops: [aten.acos.default, aten.acosh.default, aten.addcdiv.default, aten.asin.default, aten.asinh.default,
        aten.atan.default, aten.atan2.default, aten.atanh.default, aten.copysign.Scalar, aten.copysign.Tensor,
        aten.cos.default, aten.cosh.default, aten.deg2rad.default, aten.digamma.default, aten.erf.default,
        aten.erfc.default, aten.erfinv.default, aten.exp.default, aten.exp2.default, aten.expm1.default,
        aten.i0.default, aten.igamma.default, aten.igammac.default, aten.ldexp.Tensor, aten.lgamma.default,
        aten.log.default, aten.log10.default, aten.log1p.default, aten.log2.default, aten.logaddexp.default,
        aten.logaddexp2.default, aten.logit.default, aten.mvlgamma.default, aten.polygamma.default,
        aten.rad2deg.default, aten.reciprocal.default, aten.rsqrt.default, aten.sigmoid.default, aten.sin.default,
        aten.sinc.default, aten.sinh.default, aten.sqrt.default, aten.tan.default, aten.tanh.default,
        aten.xlogy.Scalar_Other, aten.xlogy.Scalar_Self, aten.xlogy.Tensor]
  like: aten.relu.default
  dtype: floated(promoted(xs, first, second))
  saves: {aten.exp: [out], aten.rsqrt: [out], aten.sigmoid: [out], aten.sqrt: [out], aten.tanh: [out]}

- ops: [aten.eq.Scalar, aten.eq.Tensor, aten.ge.Scalar, aten.ge.Tensor, aten.gt.Scalar, aten.gt.Tensor,
        aten.isfinite.default, aten.isinf.default, aten.isnan.default, aten.isneginf.default, aten.isposinf.default,
        aten.le.Scalar, aten.le.Tensor, aten.logical_and.default, aten.logical_not.default, aten.logical_or.default,
        aten.logical_xor.default, aten.lt.Scalar, aten.lt.Tensor, aten.ne.Scalar, aten.ne.Tensor, aten.signbit.default]
  like: aten.relu.default
  dtype: bool

# In place, and others that keep the first tensor's dtype.
- ops: [aten.__iand__.Tensor, aten.__ilshift__.Scalar, aten.__ilshift__.Tensor, aten.__ior__.Tensor,
        aten.__irshift__.Scalar, aten.__irshift__.Tensor, aten.abs_.default, aten.acos_.default, aten.acosh_.default,
        aten.addcdiv_.default, aten.addcmul_.default, aten.asin_.default, aten.asinh_.default, aten.atan2_.default,
        aten.atan_.default, aten.atanh_.default, aten.bitwise_and_.Scalar, aten.bitwise_and_.Tensor,
        aten.bitwise_left_shift_.Tensor, aten.bitwise_left_shift_.Tensor_Scalar, aten.bitwise_not_.default,
        aten.bitwise_or_.Scalar, aten.bitwise_or_.Tensor, aten.bitwise_right_shift_.Tensor,
        aten.bitwise_right_shift_.Tensor_Scalar, aten.bitwise_xor_.Scalar, aten.bitwise_xor_.Tensor, aten.ceil_.default,
        aten.clamp_.default, aten.clamp_max_.default, aten.clamp_min_.default, aten.clip_.default,
        aten.conj_physical_.default, aten.copysign_.Scalar, aten.copysign_.Tensor, aten.cos_.default,
        aten.cosh_.default, aten.deg2rad_.default, aten.digamma_.default, aten.div_.Tensor_mode, aten.erf_.default,
        aten.erfc_.default, aten.erfinv_.default, aten.exp2_.default, aten.exp_.default, aten.expm1_.default,
        aten.fill.Scalar, aten.fill.Tensor, aten.fill_.Scalar, aten.fill_.Tensor, aten.float_power_.Scalar,
        aten.float_power_.Tensor, aten.floor_.default, aten.fmod_.Scalar, aten.fmod_.Tensor, aten.frac_.default,
        aten.gelu_.default, aten.hardswish_.default, aten.hardtanh.default, aten.hardtanh_.default, aten.hypot_.default,
        aten.i0_.default, aten.igamma_.default, aten.igammac_.default, aten.ldexp_.default, aten.leaky_relu_.default,
        aten.lerp_.Scalar, aten.lerp_.Tensor, aten.lgamma_.default, aten.log10_.default, aten.log1p_.default,
        aten.log2_.default, aten.log_.default, aten.logical_and_.default, aten.logical_not_.default,
        aten.logical_or_.default, aten.logical_xor_.default, aten.logit_.default, aten.masked_fill.Scalar,
        aten.masked_fill.Tensor, aten.masked_fill_.Scalar, aten.masked_fill_.Tensor, aten.mvlgamma_.default,
        aten.nan_to_num_.default, aten.nextafter_.default, aten.polygamma_.default, aten.pow_.Scalar, aten.pow_.Tensor,
        aten.rad2deg_.default, aten.reciprocal_.default, aten.relu_.default, aten.remainder_.Scalar,
        aten.remainder_.Tensor, aten.round_.decimals, aten.round_.default, aten.rsqrt_.default, aten.sgn_.default,
        aten.sigmoid_.default, aten.sign_.default, aten.silu_.default, aten.sin_.default, aten.sinc_.default,
        aten.sinh_.default, aten.sqrt_.default, aten.square_.default, aten.tan_.default, aten.tanh_.default,
        aten.threshold.default, aten.trunc_.default, aten.xlogy_.Scalar_Other, aten.xlogy_.Tensor, aten.zero_.default]
  like: aten.relu.default
  dtype: xs[0]
  saves: {aten.exp_: [out], aten.relu_: [out], aten.rsqrt_: [out], aten.sigmoid_: [out], aten.sqrt_: [out],
          aten.tanh_: [out], aten.masked_fill: ["xs[1]"], aten.masked_fill_: ["xs[1]"]}
  examples:
    - xs=4x6
    - xs=6:int32
    - xs=4x6:float64,6:float64
    - xs=4x6=0.5..3,6=0.5..3
    - xs=4x6:int32,6:int32=1..4
    - xs=4x6,4x1,6
    - xs=6:float64 second=2
    - xs=6:int32 second=2
    - xs=6:float64 power=2
    - xs=6 low=0.5
    - xs=6 high=0.5
    - xs=6 decimals=1
    - xs=6=1..3 p=2
    - xs=6=1..3 n=1
    - xs=4x6,6 weight=0.25
    - xs=4x6,6 rounding_mode=floor
    - xs=4x6,6:bool value=2.5
    - xs=4x6,6:bool,scalar
    - xs=4x6,scalar
    - xs=6 value=2.5
    - xs=6 threshold=0.5 value=2.5

# The last tensor receives the result.
- ops: [aten.abs.out, aten.acos.out, aten.acosh.out, aten.add.out, aten.addcdiv.out, aten.addcmul.out, aten.angle.out,
        aten.asin.out, aten.asinh.out, aten.atan.out, aten.atan2.out, aten.atanh.out, aten.bitwise_and.Scalar_out,
        aten.bitwise_and.Tensor_out, aten.bitwise_left_shift.Tensor_Scalar_out, aten.bitwise_left_shift.Tensor_out,
        aten.bitwise_not.out, aten.bitwise_or.Scalar_out, aten.bitwise_or.Tensor_out,
        aten.bitwise_right_shift.Tensor_Scalar_out, aten.bitwise_right_shift.Tensor_out, aten.bitwise_xor.Scalar_out,
        aten.bitwise_xor.Tensor_out, aten.ceil.out, aten.clamp.out, aten.clip.out, aten.conj_physical.out,
        aten.copysign.Scalar_out, aten.copysign.out, aten.cos.out, aten.cosh.out, aten.deg2rad.out, aten.digamma.out,
        aten.div.out, aten.div.out_mode, aten.eq.Scalar_out, aten.eq.Tensor_out, aten.erf.out, aten.erfc.out,
        aten.erfinv.out, aten.exp.out, aten.exp2.out, aten.expm1.out, aten.float_power.Scalar_out,
        aten.float_power.Tensor_Scalar_out, aten.float_power.Tensor_Tensor_out, aten.floor.out, aten.fmod.Scalar_out,
        aten.fmod.Tensor_out, aten.frac.out, aten.gt.Scalar_out, aten.gt.Tensor_out, aten.hypot.out, aten.i0.out,
        aten.igamma.out, aten.igammac.out, aten.isneginf.out, aten.isposinf.out, aten.ldexp.out, aten.lerp.Scalar_out,
        aten.lerp.Tensor_out, aten.lgamma.out, aten.log.out, aten.log10.out, aten.log1p.out, aten.log2.out,
        aten.logaddexp.out, aten.logaddexp2.out, aten.logical_and.out, aten.logical_not.out, aten.logical_or.out,
        aten.logical_xor.out, aten.logit.out, aten.lt.Scalar_out, aten.lt.Tensor_out, aten.max.out, aten.maximum.out,
        aten.min.out, aten.minimum.out, aten.mul.out, aten.mvlgamma.out, aten.nan_to_num.out,
        aten.native_dropout_backward.out, aten.neg.out, aten.nextafter.out, aten.polygamma.out, aten.pow.Scalar_out,
        aten.pow.Tensor_Scalar_out, aten.pow.Tensor_Tensor_out, aten.rad2deg.out, aten.reciprocal.out,
        aten.remainder.Scalar_out, aten.remainder.Tensor_out, aten.round.decimals_out, aten.round.out, aten.rsqrt.out,
        aten.sgn.out, aten.sigmoid.out, aten.sign.out, aten.signbit.out, aten.silu.out, aten.sin.out, aten.sinc.out,
        aten.sinh.out, aten.sqrt.out, aten.square.out, aten.sub.out, aten.tan.out, aten.tanh.out, aten.trunc.out,
        aten.where.self_out, aten.xlogy.OutScalar_Other, aten.xlogy.OutScalar_Self, aten.xlogy.OutTensor]
  like: aten.relu.default
  covers: prod(xs[-1].shape) > 0  # an empty one is resized
  dtype: xs[-1]
  examples:
    - xs=4x6,4x6
    - xs=6:int32,6:int64
    - xs=6:int32,6:int32
    - xs=6,6:bool
    - xs=4x1,6,4x6
    - xs=4x1:int32,6:int32,4x6:int64
    - xs=4x1,6,4x6:float64 rounding_mode=floor
    - xs=4x1,6,4x6:float64
    - xs=4x1:bool,6,6,4x6
    - xs=4x1,6,6,4x6
    - xs=6:int32,6:float64 second=2
    - xs=6,6:float64 first=2
    - xs=6,6 first=2
    - xs=6,6:float64 power=2
    - xs=6,6 power=2
    - xs=6:int32,6:int32 second=2
    - xs=6,6 low=0.5
    - xs=6,6 decimals=1
    - xs=6=1..3,6 p=2
    - xs=6=1..3,6 n=1
    - xs=6,6,6 weight=0.25
    - xs=6,6:bool,6 scale=2.0

- ops: [aten.abs.default]
  like: aten.relu.default
  dtype: real_type(xs) if floated(xs) == xs.dtype else xs
  examples: ["xs=4x6", "xs=6:int32", "xs=6:complex64 -> 6"]
- {ops: [aten._conj.default], like: aten.relu.default, examples: ["xs=4x6:complex64"]}
- {ops: [aten.angle.default], like: aten.abs.default, dtype: real_type(xs)}
- ops: [aten.float_power.Scalar, aten.float_power.Tensor_Scalar, aten.float_power.Tensor_Tensor]
  like: aten.relu.default
  covers: real_type(promoted(xs)) == floated(promoted(xs))
  dtype: float64
- ops: [aten.div.Tensor_mode, aten.div.Scalar_mode]
  like: aten.relu.default
  args: xs..., *, other as second?, rounding_mode?
  dtype: promoted(xs, second) if rounding_mode else floated(promoted(xs, second))
  examples: ["xs=4x6:int32,6:int32=1..4 rounding_mode=floor", "xs=6:int32 second=2"]
- ops: [aten.clamp.Tensor]
  args: x, low?, high?
  in: {x: ~B, low: ~B, high: ~B}
  out: B
  dtype: promoted(x, low, high)
  examples: ["x=4x6 high=6", "x=4x6 low=4x1 high=6:float64"]
- {ops: [aten.clamp_.Tensor], like: aten.clamp.Tensor, dtype: x}

# ---- PyTorch: linear in something
- ops: [aten.add.Scalar, aten.add.Tensor, aten.rsub.Scalar, aten.rsub.Tensor, aten.sub.Scalar, aten.sub.Tensor]
  args: self as a, other as b
  in: {a: ~B, b: ~B}
  out: B
  dtype: promoted(a, b)
  linear: [a and b]
  passes: [alpha]
  examples: ["a=4x1x6 b=5x6", "a=4x6 b=6 alpha=2", "a=6 b=(2)", "a=6:int32 b=(1.5)", "a=6:float16 b=scalar"]
- {ops: [aten.mul.Scalar, aten.mul.Tensor], like: aten.add.Tensor, linear: [a, b]}
- ops: [aten.div.Scalar, aten.div.Tensor, aten.true_divide.Tensor]
  like: aten.add.Tensor
  dtype: floated(promoted(a, b))
  linear: [a]
- {ops: [aten.add_.Scalar, aten.add_.Tensor, aten.sub_.Scalar, aten.sub_.Tensor], like: aten.add.Tensor, dtype: a}
- ops: [aten.div_.Scalar, aten.div_.Tensor, aten.mul_.Scalar, aten.mul_.Tensor]
  like: aten.div.Tensor
  dtype: a
  examples: ["a=4x6 b=6", "a=6 b=(2)"]

- ops: [aten.where.Scalar, aten.where.ScalarOther, aten.where.ScalarSelf, aten.where.self]
  args: condition, self as a, other as b
  in: {condition: ~B, a: ~B, b: ~B}
  out: B
  dtype: promoted(a, b)
  linear: [a and b]
  saves: [condition]
  examples:
    - condition=4x1:bool a=6 b=4x6
    - condition=4x6:bool a=scalar b=(-2.5)
    - condition=4x1:bool a=(1) b=6:int32
    - condition=4x6:bool a=(1) b=(0.5)

- ops: [aten.gelu_backward.default, aten.native_dropout_backward.default, aten.sigmoid_backward.default,
        aten.silu_backward.default, aten.tanh_backward.default, aten.threshold_backward.default]
  in: {gradient: ~B, saved: ~B}
  out: B
  dtype: promoted(gradient, saved)
  linear: [gradient]
  passes: [approximate, scale, threshold]
  examples: ["gradient=4x6 saved=4x6", "gradient=4x6 saved=4x6 threshold=0.5", "gradient=4x6 saved=4x6:bool scale=2.0"]

- ops: [aten.clone.default, aten.neg.default, aten.neg_.default, aten.lift_fresh_copy.default]
  in: {x: B}
  out: B
  linear: [x]
  passes: [memory_format]
  examples: ["x=4x6"]
- ops: [aten.alias.default, aten.contiguous.default, aten.detach.default, aten.detach_.default, aten.positive.default,
        mindspore.AShardIdentity, mindspore.Identity, mindspore.VirtualDataset, mindspore.VirtualOutput]
  like: aten.clone.default
  aliases: x

# ---- Conversions
- ops: [aten._to_copy.default, aten.to.device, aten.to.dtype, aten.to.dtype_layout, mindspore.Cast]
  args: x, *, dtype as to?
  in: {x: B}
  out: B
  dtype: to
  linear: [x]
  passes: [copy, device, layout, memory_format, non_blocking, pin_memory]
  saves: []
  examples: ["x=4x6 to=float64", "x=4x6 to=int32 device=cpu"]
- ops: [aten.type_as.default]
  in: {x: B, model: T}
  out: B
  dtype: model
  linear: [x]
  saves: []
  steps:
    T: x  # only its dtype counts, so it may stay split
  examples: ["x=4x6 model=5:float64"]
- ops: [aten.copy.default, aten.copy_.default, mindspore.Assign]
  in: {x: B, source: ~B}
  out: B
  linear: [source]
  passes: [non_blocking]
  flops: 0
  examples: ["x=4x6 source=4x6", "x=4x6 source=6:float64"]
- {ops: [mindspore.InplaceCopy], like: mindspore.Assign, examples: ["x=4x6 source=4x6"]}

# ---- MindSpore promotes in its own way, so its tensors must be of one dtype.
- ops: [mindspore.Abs, mindspore.AddcmulExt, mindspore.BitwiseAnd, mindspore.BitwiseOr, mindspore.BitwiseXor,
        mindspore.ClampScalar, mindspore.DivNoNan, mindspore.Elu, mindspore.EluExt, mindspore.FastGeLU, mindspore.Floor,
        mindspore.Ceil, mindspore.FloorDiv, mindspore.FloorMod, mindspore.FmodScalar, mindspore.FmodTensor,
        mindspore.Gcd, mindspore.HShrink, mindspore.HSigmoid, mindspore.Inv, mindspore.Invert, mindspore.LeakyReLUExt,
        mindspore.LeftShift, mindspore.Lerp, mindspore.Mish, mindspore.Mod, mindspore.MulNoNan, mindspore.NanToNum,
        mindspore.OnesLike, mindspore.Pow, mindspore.ReLU6, mindspore.RealDiv, mindspore.RemainderScalarTensor,
        mindspore.RemainderTensorScalar, mindspore.RemainderTensorTensor, mindspore.RightShift, mindspore.Rint,
        mindspore.Round, mindspore.SeLU, mindspore.SiLU, mindspore.SigmoidCrossEntropyWithLogits, mindspore.Sign,
        mindspore.SoftShrink, mindspore.Softplus, mindspore.SoftplusExt, mindspore.Softsign, mindspore.Square,
        mindspore.SquaredDifference, mindspore.Trunc, mindspore.TruncateDiv, mindspore.TruncateMod, mindspore.Xdivy,
        mindspore.ZerosLike]
  args: xs..., *, input as first?, other as second?, min as low?, max as high?
  covers: xs.dtype
  in: {xs...: ~B}
  out: B
  dtype: promoted(xs, first, second, low, high)
  passes: [alpha, atol, beta, decimals, equal_nan, lambd, nan, negative_slope, neginf, posinf, rtol, threshold, value]
  saves: {mindspore.SigmoidCrossEntropyWithLogits: [xs]}
  examples:
    - xs=4x6
    - xs=6:int32=1..5
    - xs=4x1,6
    - xs=4x6,4x6
    - xs=6:int32,6:int32=1..4
    - xs=4x6=0.5..3,4x6=0.5..3,4x6=0..1
    - xs=6 second=2.0
    - xs=6 first=2.0
    - xs=6 low=0.5
- ops: [mindspore.ACos, mindspore.Acosh, mindspore.Asin, mindspore.Asinh, mindspore.Atan, mindspore.Atan2,
        mindspore.Atanh, mindspore.BesselI0, mindspore.BesselI0e, mindspore.BesselI1, mindspore.BesselI1e,
        mindspore.BesselJ0, mindspore.BesselJ1, mindspore.Betainc, mindspore.Cos, mindspore.Cosh, mindspore.Erf,
        mindspore.Erfc, mindspore.Erfinv, mindspore.Exp, mindspore.Expm1, mindspore.Hypot, mindspore.Igamma,
        mindspore.Igammac, mindspore.Lgamma, mindspore.Log, mindspore.Log1p, mindspore.Reciprocal, mindspore.Rsqrt,
        mindspore.Sigmoid, mindspore.Sin, mindspore.Sinh, mindspore.Sqrt, mindspore.Tan, mindspore.Tanh,
        mindspore.Xlogy, mindspore.Zeta]
  like: mindspore.Abs
  passes: [base, scale, shift]
  dtype: floated(promoted(xs, first, second))
  saves: {mindspore.Exp: [out], mindspore.Rsqrt: [out], mindspore.Sigmoid: [out], mindspore.Sqrt: [out],
          mindspore.Tanh: [out]}
- ops: [mindspore.IsClose, mindspore.IsFinite, mindspore.LogicalAnd, mindspore.LogicalNot, mindspore.LogicalOr]
  like: mindspore.Abs
  dtype: bool
  examples: ["xs=4x6", "xs=4x6:bool", "xs=4x1,6", "xs=4x1:bool,6:bool"]
- {ops: [mindspore.NextAfter], in: {a: B, b: B}, out: B, examples: ["a=4x6 b=4x6"]}  # its kernel does not broadcast
- {ops: [mindspore.PopulationCount], like: mindspore.Abs, dtype: uint8}
- {ops: [mindspore.Polar], like: mindspore.Abs, dtype: complex_type(xs), examples: ["xs=4x6,4x6"]}
- ops: [mindspore.DivMod]
  like: aten.div.Tensor_mode
  covers: xs.dtype
  examples: ["xs=4x6:int32,6:int32=1..4 rounding_mode=floor", "xs=4x1,6"]
- ops: [mindspore.AddExt, mindspore.AddN, mindspore.AssignAdd, mindspore.AssignSub, mindspore.Neg, mindspore.SubExt]
  like: mindspore.Abs
  passes: [alpha, n]
  linear: [xs if not given(first) and not given(second)]
  examples: ["xs=4x6", "xs=4x6,4x6", "xs=4x1,6 alpha=2"]
- {ops: [mindspore.Muls], like: mindspore.Abs, linear: [xs], examples: ["xs=4x6 second=2.5"]}
- {ops: [mindspore.Div], like: aten.div.Tensor, covers: is_float(a) and a.dtype == b.dtype, examples: ["a=4x1 b=6"]}
- ops: [mindspore.Select]
  like: aten.where.self
  covers: a.dtype == b.dtype
  examples: ["condition=4x1:bool a=6 b=4x6"]
- ops: [mindspore.MaskedFill]
  in: {x: ~B, mask: ~B, value: scalar}
  out: B
  saves: [mask]
  examples: ["x=4x6 mask=6:bool value=scalar"]

# ---- One number for each channel
- ops: [aten.prelu.default, mindspore.PReLU]
  covers: x.rank > 1
  in: {x: n c S, weight: ~c}
  out: n c S
  examples: ["x=4x3x6 weight=3"]
- ops: [mindspore.BiasAdd]
  args: x, bias, *, data_format = 'NCHW'
  in: {x: n S c if data_format == 'NHWC' else n c S, bias: c}
  out: same(x)
  linear: [x and bias]
  examples: ["x=4x3x6x2 bias=3", "x=4x3x6x2 bias=2 data_format=NHWC"]

- ops: [mindspore.Swiglu, aten.glu.default]  # one half gates the other
  args: x, *, dim as axis = -1
  in: {x: A (2 s)@axis B}
  out: A s B
  examples: ["x=4x12 -> 4x6", "x=6x5 axis=0 -> 3x5"]
