"""One library's held-out log score for each row of one table. Started by `benchmarks.tables`.

Each library's function returns class probabilities, or the log density of each test row.
"""

import numpy as np
from scipy import stats

from benchmarks import harness

GIVEN = harness.settings()
CLASSIFIES = GIVEN["classifies"]


def posterity(features, y, train, test):
    import posterity as po
    from posterity._io import tables

    X = tables.read_table(GIVEN["table"]).frame.drop(columns=GIVEN["target"])
    model = (po.BayesianClassifier if CLASSIFIES else po.BayesianRegressor)()
    pred = model.fit(X.iloc[train], y[train]).predict_dist(X.iloc[test])
    return pred.probs if CLASSIFIES else pred.log_prob(y[test])


def linear(features, y, train, test):
    from sklearn.linear_model import BayesianRidge, LogisticRegressionCV

    if CLASSIFIES:
        strengths = np.logspace(-2, 2, 5)
        model = LogisticRegressionCV(Cs=strengths, cv=3, scoring="neg_log_loss", max_iter=300)
        return model.fit(features[train], y[train]).predict_proba(features[test])
    mean, sd = BayesianRidge().fit(features[train], y[train]).predict(features[test], True)
    return stats.norm.logpdf(y[test], mean, sd)


def boosting(features, y, train, test):
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from sklearn.model_selection import cross_val_predict

    options = {"early_stopping": True, "max_iter": 300, "random_state": 0}
    if CLASSIFIES:
        model = HistGradientBoostingClassifier(**options).fit(features[train], y[train])
        return model.predict_proba(features[test])
    model = HistGradientBoostingRegressor(**options)
    errors = y[train] - cross_val_predict(model, features[train], y[train], cv=_shuffled())
    mean = model.fit(features[train], y[train]).predict(features[test])
    return stats.norm.logpdf(y[test], mean, np.sqrt(np.mean(errors**2)))


def _shuffled():
    from sklearn.model_selection import KFold

    return KFold(3, shuffle=True, random_state=0)


def ngboost(features, y, train, test):
    from ngboost import NGBClassifier, NGBRegressor
    from ngboost.distns import k_categorical
    from sklearn.model_selection import train_test_split

    options = {"n_estimators": 1000, "verbose": False, "random_state": 0}
    if len(y) > GIVEN["large_rows"]:
        options |= {"n_estimators": 60, "learning_rate": 0.15, "minibatch_frac": 0.25}
    fit, stop = train_test_split(
        train, test_size=0.2, random_state=0, stratify=y[train] if CLASSIFIES else None
    )
    if CLASSIFIES:
        model, target = NGBClassifier(Dist=k_categorical(int(y.max()) + 1), **options), y
    else:
        shift, scale = y[train].mean(), y[train].std()
        model, target = NGBRegressor(**options), (y - shift) / scale
    model.fit(
        features[fit],
        target[fit],
        X_val=features[stop],
        Y_val=target[stop],
        early_stopping_rounds=30,
    )
    rounds = model.best_val_loss_itr + 1
    if CLASSIFIES:
        return model.predict_proba(features[test], max_iter=rounds)
    return model.pred_dist(features[test], max_iter=rounds).logpdf(target[test]) - np.log(scale)


def main():
    libraries = {f.__name__: f for f in (posterity, linear, boosting, ngboost)}
    saved, scores = np.load(GIVEN["folds"]), []
    y = saved["y"]
    for fold in range(saved["folds"]):
        train, test = saved[f"train{fold}"], saved[f"test{fold}"]
        result = libraries[GIVEN["library"]](saved[f"features{fold}"].astype(float), y, train, test)
        scores.append(np.log(result[np.arange(len(test)), y[test]]) if CLASSIFIES else result)
    harness.report(log_scores=np.concatenate(scores))


if __name__ == "__main__":
    main()
