import dataclasses

import jax.numpy as jnp
import numpy as np
import optax
import polars as pl
import pytest

import scalefx as sfx


def test_scaling_rescues_a_table_in_dollars(study, houses):
    raw, standard, robust = study.results["sgd"].values()
    assert (raw.verdict, standard.verdict, robust.verdict) == ("failed", "reference", "tie")
    assert 10_000 < standard.test_metric < 16_000  # the noise, and the ten filled areas
    price = houses["price"].to_numpy()
    errors = [price[s.test] - price[s.train].mean() for s in study.splits]
    losses = [
        np.mean(e**2) / price[s.train].var() for e, s in zip(errors, study.splits, strict=True)
    ]
    assert study.baseline_loss == pytest.approx(np.mean(losses), rel=1e-5)
    assert study.baseline_metric == pytest.approx(np.mean([np.mean(e**2) ** 0.5 for e in errors]))
    assert study.seeds == (0, 1, 2, 3)
    assert study.versions["numpy"] == np.__version__


def test_polars_gives_the_same_study_and_compiles_nothing(study, houses, quick, compilations):
    with compilations() as seen:
        other = sfx.compare(pl.from_pandas(houses), "price", **quick)
    assert other.to_frame().equals(study.to_frame())
    assert not seen


def test_test_rows_affect_no_choice(study, houses, quick):
    split, changed = study.splits[0], houses.copy()
    changed.loc[split.test, ["area", "year", "price"]] *= -37
    changed.loc[split.test[:5], "area"] = np.nan
    other = sfx.compare(changed, "price", **quick | {"splits": [split]}).to_frame()
    before = study.to_frame().query("split == 0")
    kept = [name for name in before if not name.startswith("test_")]
    assert other[kept].equals(before[kept])
    assert (other.query("chosen").test_loss > 100).all()


def test_every_split_reruns_to_its_own_losses(study, houses):
    widths = set()
    for index, split in enumerate(study.splits):
        run = study.rerun("robust", split=index)
        result, test = study.results["sgd"]["robust"], houses.iloc[split.test]
        errors = run.predict(test.drop(columns="price")) - test["price"]
        assert run.test_loss == pytest.approx(result.test_losses[index], rel=1e-3)
        assert np.sqrt(np.mean(errors**2)) == pytest.approx(result.test_metrics[index], rel=1e-3)
        widths.add(len(run.params[0]["w"]))
    assert widths == {4, 5}  # some splits never trained on the island


def test_the_preparation_comes_from_training_rows_and_leaves_indicators_alone(study, houses):
    run, train = study.rerun(learning_rate=0.01), houses.iloc[study.splits[0].train]
    area = train["area"].fillna(train["area"].median())
    new = {"year": [2000, 2000], "sea": ["near", "lake"], "area": [None, 900]}
    z = dict(zip(run.preparation.output_names, sfx.apply(run.preparation, new).T, strict=True))
    np.testing.assert_allclose(z["area"], ([area.median(), 900] - area.mean()) / area.std(ddof=0))
    assert (z["sea=near"].tolist(), z["sea=far"].tolist()) == ([1, 0], [0, 0])
    cell = study.to_frame().query("scaler == 'standard' and split == 0 and learning_rate == 0.01")
    assert run.valid_loss == pytest.approx(cell.valid_loss.item(), rel=1e-4)


def test_budgets_fixed_rates_groups_and_one_progress_bar(houses, quick, capsys):
    streets = np.arange(300) // 5
    options = {"steps": [200, 5], "learning_rates": [0.01, 0.001], "splits": 2, "progress": True}
    study = sfx.compare(houses.assign(street=streets), "price", groups="street", **quick | options)
    short, long = (study.budgets[steps]["sgd"]["standard"] for steps in (5, 200))
    assert long is study.results["sgd"]["standard"]
    assert long.test_loss < short.test_loss / 3
    assert (long.runs, long.splits_at_edge, study.comparisons) == (4, 2, 4)
    assert "at the edge of those tried in 2 of 2 splits" in " ".join(repr(study).split())
    assert all(set(streets[s.train]).isdisjoint(streets[s.test]) for s in study.splits)
    bar = capsys.readouterr().err
    assert "compare" in bar
    assert "sweep" not in bar


def test_newest_first_is_not_taken_for_time_order(houses):
    days = np.datetime64("2024-01-01") - np.arange(300).astype("m8[D]")
    with pytest.raises(ValueError, match="'day' runs backwards"):
        sfx.compare(houses.assign(day=days), "price", ordered=True)


def test_images_with_text_labels_and_a_scaler_for_each_channel():
    rng = np.random.default_rng(0)
    kinds = np.arange(90) % 3
    x = (rng.normal(100, 10, (90, 2, 2, 3)) + 80 * np.eye(3)[kinds, None, None]).astype(np.uint8)
    y = np.array(["red", "green", "blue"])[kinds]
    scalers = {"channel": sfx.standard(axis=(0, 1, 2))}
    study = sfx.compare(
        x,
        y,
        scalers=scalers,
        optimizers={"adam": optax.adam},
        model=sfx.linear(),
        splits=1,
        steps=99,
    )
    assert (study.classes, study.baseline_metric) == (("blue", "green", "red"), 1 / 3)
    assert study.results["adam"]["channel"].test_metric == 1
    run = study.rerun()
    assert run.predict(x).tolist() == y.tolist()
    assert run.predict(x[1]).tolist() == ["green"]
    with pytest.raises(ValueError, match=r"rows of shape \(2, 2, 3\)"):
        run.predict(x.transpose(0, 3, 1, 2))


def test_a_loaded_study_needs_its_data_and_custom_code_again(houses, tmp_path):
    table = houses.assign(price=houses["price"] > houses["price"].median())
    code = {
        "model": sfx.Model(lambda key, x: jnp.full(x.shape[1], 0.1), lambda w, x: x @ w),
        "optimizers": {"momentum": lambda rate: optax.sgd(rate, 0.9)},
    }
    study = sfx.compare(table, "price", scalers={"z": sfx.standard()}, splits=1, steps=99, **code)
    sfx.save(tmp_path / "study.sfx", study)
    loaded = sfx.load(tmp_path / "study.sfx")
    assert repr(loaded) == repr(study)
    with pytest.raises(ValueError, match="Pass data=, model=, optimizers= as"):
        loaded.rerun()
    with pytest.raises(ValueError, match="data differs"):
        loaded.rerun(data=table.iloc[::-1], **code)
    other = dataclasses.replace(code["model"], apply=lambda w, x: -x @ w)
    with pytest.raises(ValueError, match="The run starts at loss"):
        loaded.rerun(data=table, **code | {"model": other})
    run, result = loaded.rerun(data=pl.from_pandas(table), **code), study.results["momentum"]["z"]
    test = table.iloc[study.splits[0].test]
    assert run.test_loss == pytest.approx(result.test_loss, rel=1e-4)
    assert np.mean(run.predict(test) == test["price"]) == pytest.approx(result.test_metric)
    assert result.test_metric > 0.8


def test_a_target_left_among_the_columns_is_refused():
    table = {"x": np.arange(30.0) % 7, "y": np.sqrt(np.arange(30.0))}
    with pytest.raises(ValueError, match="Column 'y' is the target itself"):
        sfx.compare(table, table["y"])


def test_a_hinge_loss_gets_signs_and_a_rerun_needs_the_same_optimiser(tmp_path):
    x = np.random.default_rng(0).normal(size=200)
    table, options = {"x": x, "y": np.where(x > 0, "up", "down")}, {"loss": optax.hinge_loss}
    options |= {"model": sfx.linear(), "optimizers": {"mine": lambda rate: optax.sgd(rate)}}
    settings = {"scalers": {"raw": sfx.identity()}, "learning_rates": [0.05], "splits": 2}
    study = sfx.compare(table, "y", steps=200, **settings, **options)
    assert study.rerun().predict({"x": [-1.0, 1.0]}).tolist() == ["down", "up"]
    sfx.save(tmp_path / "study", study)
    options["optimizers"] = {"mine": lambda rate: optax.sgd(5 * rate)}
    with pytest.raises(ValueError, match="Pass the optimiser 'mine'"):
        sfx.load(tmp_path / "study").rerun(data=table, **options)
