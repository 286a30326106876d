import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from scalefx.training import transposing
from scalefx.training.transposing import RowsLast


def layers(w, x):
    return jax.nn.relu(x @ w[0] + w[0][0]) @ w[1]


def normalised(w, x):
    h = x @ w[0]
    h = (h - h.mean(axis=1, keepdims=True)) / h.std(axis=0)
    return jax.nn.gelu(h + jax.nn.softmax(h, axis=0) * jax.nn.softmax(h, axis=1)) @ w[1]


def row_by_row(w, x):
    return jax.vmap(lambda row: w[1].T @ jnp.tanh(w[0].T @ row))(x)


def mixing_rows(w, x):
    h = jnp.tanh(x @ w[0])
    return (jax.nn.sigmoid(h @ h.T) @ h + jnp.cumsum(h, axis=0) + h[::-1]) @ w[1] / len(x)


def looping(w, x):
    h, _ = jax.lax.scan(lambda h, _: (jnp.sin(h) + h[:, :1], None), x @ w[0], length=2)
    return jax.checkpoint(jnp.matmul)(jax.lax.cond(True, jnp.cos, jnp.abs, h), w[1])


@jax.custom_vjp
def halve_gradient_of_first_column(h):
    return h


halve_gradient_of_first_column.defvjp(lambda h: (h, None), lambda _, g: (g.at[:, 0].mul(0.5),))


def own_gradient(w, x):
    return halve_gradient_of_first_column(x @ w[0]) @ w[1]


def dropping(w, x):
    h = x @ w[0]
    kept = jax.random.bernoulli(jax.random.key(0), 0.7, h.shape)
    return jnp.where(kept, jnp.clip(h, -1, 1), 0) @ w[1]


@pytest.mark.parametrize(
    "model", [layers, normalised, row_by_row, mixing_rows, looping, own_gradient, dropping]
)
# Square shapes would hide a transpose from every check but that of the values.
@pytest.mark.parametrize(
    "rows, widths", [(40, (5, 7, 3)), (40, (13, 7, 3)), (40, (40, 40, 40)), (8, (35, 8, 3))]
)
def test_turning_changes_no_value_or_gradient(model, rows, widths):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(rows, widths[0])), rng.integers(3, size=rows)
    stacked = [rng.normal(size=(2, *widths[k : k + 2])) / 3 for k in range(2)]

    def objective(w):
        outputs = model(w, jnp.asarray(x))
        loss = optax.softmax_cross_entropy_with_integer_labels(outputs, y).mean()
        return loss, (outputs, outputs.argmax(axis=1), outputs.min(axis=0))

    with jax.enable_x64():
        plain = jax.value_and_grad(objective, has_aux=True)
        wanted = jax.jit(jax.vmap(plain))(stacked)
        found = jax.jit(jax.vmap(lambda w: RowsLast(x.shape, True)(plain, w)))(stacked)
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(wanted), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-10, atol=1e-13, strict=True)


@pytest.mark.parametrize(
    "rows, features, turns_wide_layers, shapes",
    [
        (100, 5, True, [(64, 100), (3, 100)]),
        (100, 5, False, [(100, 64), (3, 100)]),
        (8, 5, True, [(8, 64), (3, 8)]),
        (8, 50, True, [(64, 8), (3, 8)]),
        (8, 50, False, [(8, 64), (3, 8)]),
    ],
)
def test_rows_go_last_where_that_pays(rows, features, turns_wide_layers, shapes):
    w, x = [np.ones((features, 64)), np.ones((64, 3))], np.ones((rows, features))
    program = jax.make_jaxpr(lambda w, x: RowsLast(x.shape, turns_wide_layers)(layers, w, x))(w, x)
    products = [e for e in program.eqns if e.primitive.name == "dot_general"]
    assert [product.outvars[0].aval.shape for product in products] == shapes


@pytest.mark.parametrize(
    "features, outputs, padded", [(3, 7, 3), (13, 1, 16), (70, 7, 96), (70, 1, 70), (64, 7, 64)]
)
def test_a_shared_batch_is_padded_where_that_pays(features, outputs, padded):
    w, x = np.ones((features, outputs)), np.ones((100, features))
    gradient = jax.grad(lambda w, x: jnp.tanh(x @ w).sum())
    program = jax.make_jaxpr(lambda w, x: RowsLast(x.shape, True)(gradient, w, x))(w, x)
    *_, last = (e for e in program.eqns if e.primitive.name == "dot_general")
    assert last.outvars[0].aval.shape == (outputs, padded)
    assert program.out_avals[0].shape == w.shape


@pytest.mark.parametrize(("hidden", "doubled"), [(7, 2), (40, 2), (1, 0), (5, 0)])
def test_doubling_a_vector_changes_no_value_or_gradient(hidden, doubled, monkeypatch):
    monkeypatch.setattr(transposing, "XLA_LOOPS_OVER_SMALL_PRODUCTS", True)
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(40, 5)), [rng.normal(size=size) for size in [(5, hidden), (hidden, 1)]]
    plain = jax.value_and_grad(lambda w: jnp.sin(layers(w, x)).sum())
    with jax.enable_x64():
        turned = jax.jit(lambda w: RowsLast(x.shape, True)(plain, w))
        found, wanted, program = turned(w), plain(w), turned.trace(w).jaxpr
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(wanted), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-10, strict=True)
    products = [e for e in program.eqns if e.primitive.name == "dot_general"]
    assert sum(2 in product.outvars[0].aval.shape for product in products) == doubled
