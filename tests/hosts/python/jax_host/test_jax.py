"""`shardwright.jax.parallelize` on four CPU devices, against `jax.jit` on one."""

import functools
import itertools
import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import shardwright
from flax import nnx
from jax import lax
from jax.extend import core
from jax.interpreters import mlir
from jax.sharding import AbstractMesh, AxisType
from jax.sharding import PartitionSpec as P
from shardwright.jax import parallelize
from shardwright.jax._layouts import Layout, constrained, moved

jax.config.update("jax_num_cpu_devices", 4)

# Arithmetic is dear, so that even a tiny function is split wherever it can be.
SLOW = {"device": {"flops": 1e8, "bandwidth": 1e12}, "links": {"default": {"bandwidth": 1e8, "latency": 0}}}


@pytest.fixture(scope="module")
def mesh():
    return jax.make_mesh((2, 2), ("dp", "tp"))


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32) / 4


def assert_close(got, wanted):
    assert jax.tree.structure(got) == jax.tree.structure(wanted)
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(wanted), strict=True):
        np.testing.assert_allclose(a, b, rtol=2e-4, atol=2e-5, strict=True)


def checked(function, mesh, *args, **options):
    """The plan, once its values are those of one device."""
    step = parallelize(function, mesh, SLOW, **options)
    assert_close(step(*args), jax.jit(function)(*args))
    return step.plan(*args)


def work_share(plan, function, *args):
    """Of the arithmetic, how much one device does."""
    alone = parallelize(function, AbstractMesh((1,), ("dp",)), SLOW).plan(*args)
    return plan.summary["compute_seconds"] / alone.summary["compute_seconds"]


def perceptron(params, x):
    return jnp.tanh(x @ params["up"]) @ params["down"]


PARAMS = {"up": floats(32, 64), "down": floats(64, 32)}
ADAM = optax.adam(1e-2, eps=1e-4)
STATE = {
    "params": PARAMS,
    "optimizer": jax.tree.map(lambda each: np.zeros(each.shape, each.dtype), jax.eval_shape(ADAM.init, PARAMS)),
}
BATCH = floats(16, 32)


def train(state, x):
    loss, gradients = jax.value_and_grad(lambda params: (perceptron(params, x) ** 2).mean())(state["params"])
    updates, moments = ADAM.update(gradients, state["optimizer"])
    return {"params": optax.apply_updates(state["params"], updates), "optimizer": moments}, loss


def test_state_is_made_sharded_comes_back_alike_and_is_donated(mesh):
    step = parallelize(train, mesh, SLOW, donate_argnums=0)
    plan = step.plan(jax.eval_shape(lambda: STATE), jax.ShapeDtypeStruct(BATCH.shape, BATCH.dtype))
    assert plan.out_specs[0] == plan.in_specs[0]
    first = plan.init(lambda: jax.tree.map(jnp.asarray, STATE))
    assert not first["params"]["up"].is_fully_replicated
    second, _ = step(first, BATCH)
    assert first["params"]["up"].is_deleted()
    assert_close(step(second, BATCH), jax.jit(train)(jax.jit(train)(STATE, BATCH)[0], BATCH))
    assert step.plan(STATE, BATCH) is plan


def test_pins_explanations_and_the_report_go_by_path(mesh, tmp_path):
    pins = {"params/up": P(None, "tp"), "*/down": "[tp, _]", "x": P("dp"), "result": P("dp", "tp")}
    step = parallelize(perceptron, mesh, SLOW, pins=pins)
    plan = step.plan(PARAMS, BATCH)
    assert plan.in_specs == ({"up": P(None, "tp"), "down": P("tp", None)}, P("dp", None))
    assert plan.collectives == {"ReduceScatter": 1}
    text = step.lower(PARAMS, BATCH).compile().as_text()
    assert re.findall(r" (all-\w+|all-to-all|reduce-scatter|collective-permute)\(", text) == ["reduce-scatter"]
    assert len(plan.explain()) == 1
    plan.report(tmp_path / "report.html")
    assert "params/down" in (tmp_path / "report.html").read_text()
    pasted = jax.jit(perceptron, in_shardings=plan.in_shardings, out_shardings=plan.out_shardings)
    assert_close(pasted(PARAMS, BATCH), step(PARAMS, BATCH))


@pytest.mark.parametrize(("zero", "weight", "moment"), [(0, False, False), (1, False, True), (3, True, True)])
def test_a_recipe_places_the_batch_the_weights_and_the_moments(zero, weight, moment):
    plan = parallelize(train, cluster=SLOW, recipe={"dp": 2, "tp": 2, "zero": zero}).plan(STATE, BATCH)
    state, batch = plan.in_specs
    assert (batch, plan.recipe["zero"], state["params"]["up"][1]) == (P("dp", None), zero, "tp")
    assert ("dp" in state["params"]["up"], "dp" in state["optimizer"][0].mu["up"]) == (weight, moment)


def test_the_functions_own_constraint_is_a_pin():
    mesh = jax.make_mesh((2, 2), ("dp", "tp"), (AxisType.Auto,) * 2)

    def function(x):
        return lax.with_sharding_constraint(jnp.sin(x), jax.NamedSharding(mesh, P("tp", "dp")))

    assert checked(function, mesh, BATCH).in_specs == (P("tp", "dp"),)


def test_without_a_mesh_one_is_chosen():
    assert checked(perceptron, None, PARAMS, BATCH).jax_mesh.size == 4


def test_memory_bounds_what_xla_allocates(mesh):
    def allocated(**options):
        memory = parallelize(perceptron, mesh, SLOW, **options).lower(PARAMS, floats(8, 32)).compile().memory_analysis()
        return memory.argument_size_in_bytes + memory.output_size_in_bytes + memory.temp_size_in_bytes

    assert allocated(memory="8KiB") <= 8192 < allocated()
    with pytest.raises(shardwright.Refusal, match="no plan was found that fits in 1,000 bytes") as refusal:
        allocated(memory=1000)
    assert refusal.value.code == "out_of_memory"


def scanned(weights, x):
    def loss(weights):
        layer = jax.checkpoint(lambda h, w: (jax.nn.relu(h @ w) + h, h.sum(1)))
        last, sums = lax.scan(layer, x, weights, reverse=True)
        return (last**2).mean(), sums

    return jax.grad(loss, has_aux=True)(weights)


def looped(weights, x):
    def body(carry):
        h, i = carry
        return lax.cond(i % 2 == 0, lambda: jnp.tanh(h @ weights[0]), lambda: h @ weights[1]), i + 1

    return lax.while_loop(lambda carry: (carry[1] < 3) & (carry[0].sum() < 1e9), body, (x, 0))


@pytest.mark.parametrize("function", [scanned, looped])
def test_bodies_are_split(function, mesh):
    args = floats(3, 32, 32), floats(64, 32)
    assert work_share(checked(function, mesh, *args), function, *args) < 0.3


def test_recomputation_stays_behind_its_barrier(mesh):
    function = jax.grad(lambda params: (jax.checkpoint(perceptron)(params, BATCH) ** 2).sum())
    text = parallelize(function, mesh, SLOW).lower(PARAMS).as_text()
    assert "optimization_barrier" in text and text.count("stablehlo.tanh") == 2


def test_a_custom_derivative_holds_inside_and_from_outside(mesh):
    @jax.custom_vjp
    def reversed_gradient(x):
        return x

    reversed_gradient.defvjp(lambda x: (x, None), lambda _, gradient: (-gradient,))

    def loss(params):
        return reversed_gradient(perceptron(params, BATCH)).sum()

    checked(jax.grad(loss), mesh, PARAMS)
    assert_close(jax.grad(parallelize(loss, mesh, SLOW))(PARAMS), jax.jit(jax.grad(loss))(PARAMS))


def test_nnx_with_dropout_draws_the_same_numbers(mesh):
    class Model(nnx.Module):
        def __init__(self, rngs):
            self.linear, self.dropout = nnx.Linear(32, 32, rngs=rngs), nnx.Dropout(0.5, rngs=rngs)

    def step(model, x):
        model = nnx.clone(model)
        return model, model.dropout(model.linear(x))

    model = jax.jit(lambda: Model(nnx.Rngs(0)))()
    split, whole = parallelize(step, mesh, SLOW), jax.jit(step)
    assert_close(split(split(model, BATCH)[0], BATCH)[1], whole(whole(model, BATCH)[0], BATCH)[1])
    plan = split.plan(model, BATCH)
    assert "model/linear/kernel/value" in plan.tensors and work_share(plan, step, model, BATCH) < 0.3


def test_an_unknown_primitive_runs_whole_with_a_warning(mesh, caplog):
    centre = core.Primitive("centre")
    centre.def_abstract_eval(lambda x: x)
    mlir.register_lowering(centre, mlir.lower_fun(lambda x: x - x.mean(), multiple_results=False))
    plan = checked(lambda params, x: centre.bind(perceptron(params, x)), mesh, PARAMS, BATCH)
    assert plan.without_rule == ["jax.centre"]
    assert "jax.centre runs whole" in caplog.text


def test_it_is_called_as_a_jitted_function_is(mesh):
    seen = []

    def function(x, times, *, scale, unused=None):
        jax.debug.callback(seen.append, x.sum())
        return {"same": x, "again": x, "scaled": jnp.tile(x, times) * scale, "one": 1}

    step, whole = (
        wrap(function, static_argnames="times") for wrap in (functools.partial(parallelize, mesh=mesh), jax.jit)
    )
    elsewhere = jax.device_put(BATCH, jax.NamedSharding(mesh, P(None, "tp")))
    assert_close(step(elsewhere, 2, scale=0.5, unused=BATCH), whole(BATCH, 2, scale=0.5))
    with jax.set_mesh(mesh):
        result = step(BATCH, times=3, scale=2)
    assert_close(result, whole(BATCH, 3, scale=2))
    jax.effects_barrier()
    assert len(seen) == 4


def many_primitives(x, ids):
    image = x.reshape(4, 4, 4, 8)
    depthwise = lax.conv_general_dilated(
        image, image[:3, :3, :1], (2, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC"), 8
    )
    cube = x.reshape(8, 8, 8)
    results = [
        depthwise,
        lax.reduce_window(image, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID"),
        jnp.take_along_axis(cube, jnp.broadcast_to(ids[None, :, None] % 8, (8, 4, 8)), 1),
        jax.vmap(lambda row, at: lax.dynamic_slice(row, (at,), (3,)))(x[:4], ids),
        x[ids].at[:, ids].add(1.0),
        jnp.pad(x[:, 1::2], ((0, 0), (1, 2))).cumsum(1),
        jnp.stack(jnp.split(x, 2, 1), 1)[..., ::-1],
        lax.top_k(x, 2)[0] * x.argmax(1, keepdims=True),
        jnp.sort(x).prod(0),
        lax.ragged_dot(x[:, :8], cube[:4], jnp.array([4, 0, 9, 3])),
        jnp.fft.rfft(x).real,
        jax.random.normal(jax.random.PRNGKey(1), x.shape) * x,
    ]
    return sum((each**2).mean() for each in results)


def test_many_primitives_and_their_gradients_have_rules(mesh):
    plan = checked(jax.value_and_grad(many_primitives), mesh, BATCH, np.array([3, 0, 15, 3]), pins={"x": P("dp", "tp")})
    assert plan.summary["warnings"] == []


def test_a_move_keeps_the_values():
    mesh = jax.make_mesh((2, 2), ("a", "b"), (AxisType.Auto,) * 2)
    texts = ["[a*b, _]", "[_, b]", "[b, a]", "[a, _] sum(b)", "[_, _] sum(a, b)"]
    pairs = list(itertools.permutations(map(Layout.parse, texts), 2))

    def there_and_back(x):
        whole = Layout(((), ()))
        starts = [moved(constrained(x, whole, mesh), whole, start, mesh) for start, _ in pairs]
        ends = [moved(each, start, goal, mesh) for each, (start, goal) in zip(starts, pairs, strict=True)]
        return [each.sum(0) if goal.pending else each for each, (_, goal) in zip(ends, pairs, strict=True)]

    assert_close(jax.jit(there_and_back)(BATCH), [BATCH] * len(pairs))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mesh": {"dp": 4}}, "must be a jax.sharding.Mesh"),
        ({"mesh": AbstractMesh((64,), ("dp",))}, "has no devices to run on"),
        ({"pins": {"params/upp": P("dp")}}, "params/up"),
        ({"pins": {"x": "[2*dp, _]"}}, "the pin of 'x' needs 'strided'"),
        ({"recipe": "dp=2,pp=2"}, "cannot have pp=2"),
        ({"recipe": "dp=2,dp=4"}, "gives dp twice"),
        ({"recipe": "dp=3,tp=1"}, "devices"),
    ],
)
def test_a_mistake_is_refused(options, message, mesh):
    with pytest.raises(shardwright.Refusal, match=message):
        parallelize(perceptron, **{"mesh": mesh} | options)(PARAMS, BATCH)
