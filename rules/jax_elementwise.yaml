# JAX's primitives that work element by element. Their operands have one rank, or are scalars.

# ---- One operand
- ops: [jax.acos, jax.acosh, jax.asin, jax.asinh, jax.atan, jax.atanh, jax.bessel_i0e, jax.bessel_i1e, jax.cbrt,
        jax.ceil, jax.cos, jax.cosh, jax.digamma, jax.erf, jax.erf_inv, jax.erfc, jax.exp, jax.exp2, jax.expm1,
        jax.floor, jax.lgamma, jax.log, jax.log1p, jax.logistic, jax.rsqrt, jax.sign, jax.sin, jax.sinh, jax.sqrt,
        jax.square, jax.tan, jax.tanh]
  in: {x: B}
  out: B
  examples: ["x=10 -> 10"]
- {ops: [jax.clz, jax.not, jax.population_count], like: jax.sin, examples: ["x=2x5:int32"]}
- {ops: [jax.neg], like: jax.sin, linear: [x]}
- {ops: [jax.is_finite], like: jax.sin, dtype: bool, examples: ["x=2x5 -> 2x5:bool"]}
- {ops: [jax.integer_pow], like: jax.sin, passes: [y], examples: ["x=2x5 y=3"]}
- {ops: [jax.round], like: jax.sin, passes: [rounding_method]}
- ops: [jax.reduce_precision]
  like: jax.sin
  passes: [exponent_bits, mantissa_bits]
  examples: ["x=2x5 exponent_bits=5 mantissa_bits=4"]
- {ops: [jax.conj], like: jax.sin, dtype: complex_type(x), passes: [input_dtype], examples: ["x=2x5:complex64"]}
- {ops: [jax.imag, jax.real], like: jax.sin, dtype: real_type(x), examples: ["x=2x5:complex64 -> 2x5"]}
- ops: [jax.abs]
  like: jax.sin
  dtype: real_type(x) if x.dtype == complex64 or x.dtype == complex128 else x
  examples: ["x=2x5:complex64 -> 2x5", "x=2x5:int32 -> 2x5:int32"]

- {ops: [jax.copy, jax.stop_gradient], like: jax.neg, aliases: x}
- {ops: [jax.name], like: jax.copy, passes: [name], examples: ["x=2x5 name=h"]}
- {ops: [jax.sharding_constraint], like: jax.copy, linear: [], passes: [context_mesh, layout, unconstrained_dims]}
- ops: [jax.device_put]
  like: jax.sharding_constraint
  args: xs...
  covers: len(xs) == 1
  in: {xs...: B}
  aliases: xs
  passes: [copy_semantics, devices, srcs]
  examples: ["xs=2x5"]

- ops: [jax.convert_element_type]
  like: jax.neg
  args: x, *, new_dtype as to
  dtype: to
  examples: ["x=2x5 to=float64 -> 2x5:float64", "x=2x5 to=int32 -> 2x5:int32"]
- ops: [jax.bitcast_convert_type]  # a last dimension counts the narrow elements in a wide one
  args: x, *, new_dtype as to
  let: {parts: "maximum(bits(x) // bits(to), 1)"}
  in: {x: B joined if bits(x) < bits(to) else B}
  sizes: {parts: p}
  out: B p if parts > 1 else B
  dtype: to
  aliases: x
  examples: ["x=2x5 to=int32 -> 2x5:int32", "x=2x5 to=int16 -> 2x5x2:int16", "x=5x2:int16 to=int32 -> 5:int32"]

# ---- Several operands
- ops: [jax.atan2, jax.igamma, jax.igamma_grad_a, jax.igammac, jax.max, jax.min, jax.nextafter, jax.pow, jax.rem,
        jax.zeta]
  in: {a: ~B, b: ~B}
  out: B
  examples: ["a=2x10=2..3 b=1x10=1..2 -> 2x10"]
- {ops: [jax.polygamma], like: jax.pow, examples: ["a=scalar=1 b=2x5=1..2 -> 2x5"]}
- ops: [jax.and, jax.or, jax.shift_left, jax.shift_right_arithmetic, jax.shift_right_logical, jax.xor]
  like: jax.pow
  examples: ["a=10:int32 b=scalar:int32 -> 10:int32"]
- {ops: [jax.add, jax.sub], like: jax.pow, linear: [a and b]}
- {ops: [jax.add_any], like: jax.add, examples: ["a=2x5 b=2x5 -> 2x5"]}
- {ops: [jax.mul], like: jax.pow, args: "a, b, *, out_dtype as to?", dtype: to, linear: [a, b]}
- {ops: [jax.div], like: jax.pow, linear: [a]}
- {ops: [jax.complex], like: jax.pow, dtype: complex_type(a), examples: ["a=2x5 b=1x5 -> 2x5:complex64"]}
- ops: [jax.eq, jax.eq_to, jax.ge, jax.gt, jax.le, jax.le_to, jax.lt, jax.lt_to, jax.ne]
  like: jax.pow
  dtype: bool
  examples: ["a=10:int32 b=scalar:int32 -> 10:bool"]

- ops: [jax.clamp, jax.regularized_incomplete_beta]
  in: {a: ~B, b: ~B, c: ~B}
  out: B
  examples: ["a=2x5=0.1..0.4 b=2x5=0.1..1 c=2x5=0.5..1 -> 2x5"]
- ops: [jax.select_n]
  in: {which: ~B, xs...: B}
  out: B
  dtype: xs
  linear: [xs]
  examples: ["which=2x5:int32=0..3 xs=2x5,2x5,2x5 -> 2x5", "which=scalar:bool xs=5,5 -> 5"]

# ---- Random numbers. A key counts as one uint64.
- ops: [jax.random_bits]  # XLA gives each device its part of the whole draw
  args: key, *, bit_width, shape
  in: {key: B}
  sizes: {shape: S}
  out: B S
  dtype: uint8 if bit_width == 8 else uint16 if bit_width == 16 else uint32 if bit_width == 32 else uint64
  random: 1
  flops: 100 B S
  examples: ["key=2:uint64 bit_width=32 shape=[5] -> 2x5:uint32"]
- ops: [jax.random_split]
  args: key, *, shape
  in: {key: B}
  sizes: {shape: S}
  out: B S
  whole: [S]
  examples: ["key=5:uint64 shape=[2] -> 5x2:uint64"]
- {ops: [jax.random_fold_in], like: jax.pow, examples: ["a=5:uint64 b=5:uint32 -> 5:uint64"]}
- {ops: [jax.random_clone], like: jax.sin, aliases: x, examples: ["x=5:uint64"]}
- {ops: [jax.random_seed], like: jax.sin, dtype: uint64, passes: [impl], examples: ["x=5:int32 -> 5:uint64"]}
- {ops: [jax.random_wrap], like: jax.random_seed, in: {x: B words}, examples: ["x=5x2:uint32 -> 5:uint64"]}
- ops: [jax.random_unwrap]  # the reader tells it the `words` of a key
  args: x, *, words = 2
  in: {x: B}
  sizes: {words: w}
  out: B w
  dtype: uint32
  whole: [w]
  aliases: x
  examples: ["x=5:uint64 -> 5x2:uint32"]
