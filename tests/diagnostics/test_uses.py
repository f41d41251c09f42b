"""The checks of what people use, on predictions that are right or wrong in a known way."""

from dataclasses import replace

import numpy as np
import pytest
from diagnostics.exact import codes, exact, line
from scipy import stats

import posterity as po
from posterity._checks import calibration, measurements, segments, table, totals, verdict
from posterity._checks.diagnosis import Diagnosis, judged
from posterity._checks.extent import Extent
from posterity._findings import Severity
from posterity._findings.tables import DateWithoutRole
from posterity._predictive import Gamma, Normal, Predictive, ZeroInflated, transform


def everywhere(law, rows):
    def source(part):
        return [law.map(lambda values: np.repeat(values, part.stop - part.start, axis=-2))]

    return Predictive(source, rows, [1.0])


def cell(value):
    return np.full((1, 1, 1), float(value))


def normal(mean, sd, rows):
    return everywhere(Normal(cell(mean), cell(sd)), rows)


def judge(pred, y, censoring=None, **given):
    found = measurements.gather_held_out(pred, y, censoring=censoring)
    findings = verdict.of_rows(replace(found, **given))
    return judged(Diagnosis("approximate", ()), findings)


def evenly(law, rows):
    return law.ppf(np.random.default_rng(0).permutation(np.arange(0.5, rows) / rows))


def test_a_total_that_is_a_third_too_low_fails_although_the_intervals_cover():
    y = np.where(np.arange(2000) % 25, evenly(stats.norm(10, 1), 2000), 135)
    found = judge(normal(10, 1, 2000), y)
    assert codes(found)["biased"]["bias"] == pytest.approx(10 / y.mean() - 1)
    assert codes(found)["coverage"]["coverage"] > 0.86
    assert (found.verdict, found.trust["totals"]) == ("failed", "fails")


@pytest.mark.parametrize(("sign", "side"), [(1, "above"), (-1, "below")])
def test_each_tail_is_judged_on_its_own(sign, side):
    found = judge(normal(sign * -0.15, 0.8, 1000), sign * evenly(stats.expon(-1), 1000))
    assert codes(found)["coverage"]["coverage"] == pytest.approx(0.885, abs=0.005)
    assert codes(found)["tail_missed"]["side"] == side
    assert found.trust["rows"] == "doubtful"


def test_a_segment_that_the_overall_coverage_hides_is_named():
    rare = np.arange(1000) < 150
    y = evenly(stats.norm(), 1000) * np.where(rare, 2.2, 0.8)
    columns = {"kind": np.where(rare, "rare", "usual").astype(object), "x": np.arange(1000.0) % 7}
    found = codes(judge(normal(0, 1, 1000), y, columns=columns))
    assert found["coverage"]["coverage"] > 0.88
    missed = found["segment_missed"]
    assert (missed["column"], missed["segment"], missed["rows"]) == ("kind", "rare", 150)
    assert missed["coverage"] == pytest.approx(np.mean(np.abs(y[rare]) < stats.norm.ppf(0.95)))


def in_arms(rows):
    rng = np.random.default_rng(5)
    return {"arm": 1.0 * (np.arange(rows) % 2)} | {f"x{i}": rng.normal(size=rows) for i in range(9)}


def test_totals_that_are_off_in_a_column_that_the_fit_ignores_are_named():
    columns = in_arms(2000)
    y = evenly(stats.gamma(4), 2000) * np.where(columns["arm"], 1.08, 0.92)
    found = judge(everywhere(Gamma(cell(4), cell(4)), 2000), y, columns=columns)
    off = codes(found)["segment_biased"]
    arm = int(off["where"].removeprefix("'arm' is "))
    assert (off["actual"], off["predicted"]) == pytest.approx((y[arm::2].mean(), 4))
    assert off["where"] in found.headline
    assert found.trust == {"rows": "holds", "totals": "doubtful"}


def test_an_interaction_that_no_single_column_shows_is_found_in_a_pair():
    columns = {name: values for name, values in in_arms(2000).items() if name in ("arm", "x0")}
    y = evenly(stats.norm(), 2000) + 0.3 * np.sign(columns["x0"]) * (2 * columns["arm"] - 1)
    off = codes(judge(normal(0, 1.05, 2000), y, columns=columns))["segment_biased"]
    assert (set(off["columns"]), " and " in off["where"]) == ({"arm", "x0"}, True)


def test_an_arm_that_raises_only_the_largest_costs_is_nearly_always_named():
    rng, columns = np.random.default_rng(0), {"arm": 1.0 * (np.arange(3000) % 2)}
    pooled = [Gamma(cell(mean), cell(4)) for mean in (50, 1000, 1500)]

    def source(rows):
        return [law.map(lambda v: np.repeat(v, rows.stop - rows.start, axis=-2)) for law in pooled]

    pred, named = Predictive(source, 3000, [0.92, 0.04, 0.04]), 0
    for _ in range(20):
        y = rng.gamma(4, np.where(rng.random(3000) < 0.08, 250 * (1 + columns["arm"] / 2), 12.5))
        found = replace(measurements.gather(pred, y), columns=columns, on="training")
        # The parts are not uncertainty about the mean here, but noise.
        named += bool(totals.check_segments(replace(found, noise=found.noise + found.epistemic)))
    assert named >= 15


@pytest.mark.parametrize("shape", [0.3, 5])
def test_many_looks_at_a_right_fit_seldom_raise_an_alarm(shape):
    rng, columns = np.random.default_rng(0), in_arms(400)
    pred, alarms = everywhere(Gamma(cell(1), cell(shape)), 400), 0
    for _ in range(100):
        found = measurements.gather(pred, rng.gamma(shape, 1 / shape, 400))
        alarms += bool(totals.check_segments(replace(found, columns=columns)))
    assert alarms <= stats.binom.ppf(0.99, 100, 0.02)


def test_large_numbers_name_segments_in_full():
    labels = segments.of_column(np.linspace(0, 9_293_524, 101), 4)
    assert next(iter(labels)) == "under 2,323,381"


def test_four_groups_are_too_few_to_tell():
    y, cluster = evenly(stats.norm(), 400), np.arange(400) % 4
    found = judge(normal(0, 1, 400), y, on="groups", by="site", cluster=cluster)
    assert found.trust["groups"] == "untested"
    assert "'site' has only 4 groups here, too few to tell" in found.headline


def test_a_row_with_no_density_is_named():
    y, law = evenly(stats.gamma(4), 100), Gamma(cell(4), cell(4))
    y[17] = -0.5
    pred = transform(everywhere(law, 100), lambda parts, _: parts, index=np.arange(100) + 1000)
    assert "first in row 1017, where it is -0.5" in judge(pred, y).headline
    with pytest.warns(po.PosterityWarning, match="first in row 1017"):
        po.scores.log_density(pred, y)


def test_a_gap_marks_a_mistyped_value_and_a_long_tail_seldom_does():
    rng = np.random.default_rng(0)
    for usual in (rng.normal(size=300), rng.uniform(0, 10, 300)):
        assert np.flatnonzero(table.far_values(np.r_[usual, np.nan, 30])).tolist() == [301]
    assert sum(table.far_values(z).any() for z in rng.lognormal(0, 1.5, (200, 300))) <= 4


def test_a_posterior_is_judged_in_segments_of_its_numbered_columns():
    (X, noise), post = line(1000, 1, slope=0.0, columns=2), exact(*line(300, columns=2))
    y = X[:, 0] + noise * np.where(X[:, 1] > 0.7, 1.7, 0.6)
    assert codes(post.diagnose(X, y))["segment_missed"]["column"] == "X[:, 1]"


def test_a_point_mass_is_not_blamed_for_its_step():
    law = ZeroInflated(cell(np.log(0.3 / 0.7)), Gamma(cell(2), cell(2)))
    y = everywhere(law, 2000).sample(1, seed=0)[0]
    assert judge(everywhere(law, 2000), y).trust == {"rows": "holds", "totals": "holds"}
    y[:1000] = 0
    assert judge(everywhere(law, 2000), y).trust["totals"] == "fails"


def test_censored_rows_count_as_bounds():
    truth, pred = evenly(stats.norm(5), 1000), normal(5, 1, 1000)
    limit = np.random.default_rng(1).uniform(2, 7, 1000)
    y, censoring = np.minimum(truth, limit), (truth > limit).astype(np.int8)[:, None]
    assert judge(pred, y, censoring).trust == {"rows": "holds", "totals": "untested"}
    assert judge(pred, y).verdict == "failed"
    assert judge(normal(3.5, 1, 1000), y, censoring).verdict == "failed"


def test_means_are_doubted_where_the_largest_values_are_all_censored():
    y = evenly(stats.expon(), 200)[:, None]
    [finding] = calibration.unseen_tail(y.clip(max=1), 1 * (y > 1))
    assert judged(Diagnosis("approximate", ()), [finding]).trust["totals"] == "doubtful"
    assert not list(calibration.unseen_tail(y, 1 * (np.arange(200)[:, None] % 5 == 0)))


def test_a_right_fit_is_seldom_failed_when_errors_go_together_in_groups():
    rng, cluster, pred = np.random.default_rng(0), np.arange(600) // 30, normal(0, 1, 600)
    samples = [
        0.9 * rng.normal(size=20)[cluster] + 0.436 * rng.normal(size=600) for _ in range(100)
    ]
    verdicts = [judge(pred, y, on="groups", cluster=cluster).verdict for y in samples]
    assert verdicts.count("failed") <= 3
    one_off = np.where(cluster == 0, 3, evenly(stats.norm(scale=0.9), 600))
    found = judge(
        pred, one_off, on="groups", cluster=cluster, columns={"site": cluster.astype(object)}
    )
    assert found.trust["groups"] == "holds"
    assert judge(pred, 3 * samples[0], on="groups", cluster=cluster).trust["groups"] == "fails"


def test_the_headline_holds_every_warning_and_a_test_answers_the_doubt_about_it():
    y, dated = evenly(stats.norm(), 300), DateWithoutRole(severity=Severity.WARNING, column="date")
    random = verdict.with_findings(judge(normal(0, 1, 300), y), [dated])
    assert random.trust == {"rows": "holds", "totals": "holds", "future": "untested"}
    assert dated.sentence() in random.headline
    later = verdict.with_findings(random, judge(normal(0, 1, 300), y, on="future").findings)
    assert later.trust["future"] == "holds"
    assert dated not in later.findings


def test_the_backend_is_shown():
    found = exact(*line(40), backend="native").diagnose()
    assert found.backend == "native"
    assert "native" in str(found)


def leaks(y, classifies=False, **columns):
    return {f.code: f.values for f in table.leaks(columns, y, classifies, len(y))}


def test_copies_and_sums_of_the_target_are_leaks_but_strong_signals_are_not():
    a, b, c, noise = np.random.default_rng(0).normal(size=(4, 200))
    assert leaks(a, b=b, logged=np.exp(a)) == {"leak": {"column": "logged"}}
    assert leaks(a + 2 * b, a=a, b=b, c=c) == {"leak_by_sum": {"columns": ["a", "b"]}}
    assert leaks(a + b + 0.02 * noise, a=a, b=b) == leaks(a + 0.05 * noise, a=a, b=b) == {}
    assert leaks(np.append(noise[1:], 1e9), a=np.append(a[1:], 1e9), b=b) == {}
    label = np.digitize(a, [-0.5, 0.5])
    assert leaks(label, True, name=np.array(list("xyz"), object)[label], b=b)["leak"]
    assert leaks(label, True, a=a + 0.2 * noise) == {}


def test_a_counter_is_a_leak_only_in_a_sorted_file():
    label, counter = np.arange(150) // 50, np.arange(1.0, 151)
    assert leaks(label, True, first=counter) == {"row_counter": {"column": "first"}}
    assert leaks(np.random.default_rng(0).permutation(label), True, first=counter) == {}


def test_dates_and_repeated_ids_are_noticed_unless_they_have_a_role():
    def found(columns, groups=(), time=None, rows=2000):
        return [(f.code, f.severity) for f in table.without_roles(columns, groups, time, rows)]

    count = np.arange(2000)
    columns = {"when": count.astype("datetime64[D]"), "Subject": count // 10 * 1.0}
    assert found(columns) == [("date_without_role", "warning"), ("id_without_role", "warning")]
    assert found(columns, ["Subject"], "when") == found({"row_id": count * 1.0}) == []
    assert found({"colour": (count % 4).astype(str).astype(object)}) == []
    assert found({"town": (count % 40).astype(str).astype(object)}) == [("id_without_role", "note")]
    # Few of a large table's repeats fall within one sample of its rows.
    sample = np.random.default_rng(0).choice(np.arange(30_000) // 3, 2000, replace=False)
    assert found({"user_id": sample * 1.0}, rows=30_000) == [("id_without_role", "warning")]


@pytest.mark.parametrize(("rows", "columns"), [(300, 200), (100, 200), (300, 3), (5000, 20)])
def test_few_new_rows_of_the_training_law_are_outside_but_far_ones_are(rows, columns):
    rng = np.random.default_rng(0)
    support, new = Extent.of(rng.normal(size=(rows, columns))), rng.normal(size=(2000, columns))
    assert support.outside(new).mean() < 0.05
    new[:, 0] = 8
    assert support.outside(new).all()
