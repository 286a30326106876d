import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.special import expit, log_softmax, softmax

import scalefx as sfx
from scalefx.losses import row_losses

LOGITS = np.float32([-1e30, -90, -3, -1e-3, 0, 0.5, 20, 90, 1e30])


class TestValues(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_a_column_of_outputs_means_the_same_rows_as_a_vector_of_targets(self):
        outputs, targets = jnp.array([[1.0], [2.0], [3.0]]), jnp.array([1.0, 2.0, 3.0])
        for pair in [(outputs, targets), (targets, outputs)]:
            losses = self.variant(sfx.squared_error)(*pair)
            chex.assert_trees_all_equal(losses, jnp.zeros(3))

    @chex.variants(with_jit=True, without_jit=True)
    def test_logistic_loss_and_slope_match_float64(self):
        loss, z = self.variant(sfx.binary_cross_entropy), LOGITS.astype(float)
        for label in (0.0, 0.25, 1.0):
            y = np.full_like(LOGITS, label)
            expected = label * np.logaddexp(0, -z) + (1 - label) * np.logaddexp(0, z)
            np.testing.assert_allclose(loss(LOGITS, y), expected, rtol=1e-6, atol=1e-30)
            slope = jax.grad(lambda z, y=y: loss(z, y).sum())(LOGITS)
            np.testing.assert_allclose(slope, expit(z) - label, atol=1e-7)

    @chex.variants(with_jit=True, without_jit=True)
    def test_softmax_loss_and_slope_match_float64(self):
        loss, z, y = self.variant(sfx.cross_entropy), LOGITS.reshape(3, 3), np.array([1, 0, 2])
        expected = -log_softmax(z.astype(float), axis=1)[np.arange(3), y]
        np.testing.assert_allclose(loss(z, y), expected, rtol=1e-6)
        slope = jax.grad(lambda z: loss(z, y).sum())(z)
        np.testing.assert_allclose(
            slope, softmax(z.astype(float), axis=1) - np.eye(3)[y], atol=1e-7
        )


def test_curvature_is_right_at_zero():
    curvature = jax.hessian(lambda z: sfx.binary_cross_entropy(z, jnp.ones(1)).sum())(jnp.zeros(1))
    assert curvature.item() == 0.25


def test_narrow_integers_do_not_wrap():
    assert sfx.squared_error(np.uint8([0]), np.uint8([200])).item() == 40_000


def test_a_label_that_is_no_class_gives_nan():
    assert np.isnan(sfx.cross_entropy(jnp.zeros((2, 3)), jnp.array([-1, 3]))).all()


@pytest.mark.parametrize("targets_shape", [(3,), (3, 1)])
@pytest.mark.parametrize(
    "loss",
    [
        optax.squared_error,
        lambda z, y: (z - y) ** 2,
        lambda z, y: ((z - y) ** 2).mean(axis=-1),
        lambda z, y: (z[:, 0] - y.ravel()) ** 2,
        lambda z, y: (z[..., 0] - y) ** 2,
        lambda z, y: (z.sum(axis=-1) - y) ** 2,
    ],
)
def test_no_loss_broadcasts_rows_against_rows(loss, targets_shape):
    outputs, targets = jnp.array([[1.0], [2.0], [3.0]]), jnp.array([1.0, 2.0, 5.0])
    assert row_losses(loss, outputs, targets.reshape(targets_shape)).tolist() == [0, 0, 4]


def test_a_loss_that_averages_rows_is_refused():
    with pytest.raises(ValueError, match="one value for each of 3 rows"):
        row_losses(lambda z, y: ((z - y) ** 2).mean(), jnp.ones((3, 1)), jnp.ones(3))


def test_mismatched_widths_are_refused():
    with pytest.raises(ValueError, match="do not match"):
        sfx.squared_error(jnp.ones((3, 3)), jnp.ones(3))
