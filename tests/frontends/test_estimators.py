"""Fitted scikit-learn, XGBoost and LightGBM models, compared with their own methods."""

import jax
import numpy as np
import pytest

import barejax

pytest.importorskip("skl2onnx")
from sklearn import (  # noqa: E402
    cluster,
    datasets,
    decomposition,
    discriminant_analysis,
    ensemble,
    impute,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.pipeline import make_pipeline  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "ignore::FutureWarning")

X, Y = datasets.load_iris(return_X_y=True)
ROWS = (X + np.random.default_rng(0).normal(0, 0.3, X.shape)).astype(np.float32)[::3]
TARGETS = {"classes": 10 * Y - 3, "two": Y == 1, "number": X[:, 0] * X[:, 1] + Y}
FEW = {"n_estimators": 6, "max_depth": 4, "random_state": 0}


def boosted(library, kind, **settings):
    extra = {"verbose": -1} if library == "lightgbm" else {}
    prefix = {"lightgbm": "LGBM", "xgboost": "XGB"}[library]
    return getattr(pytest.importorskip(library), prefix + kind)(**FEW | extra | settings, n_jobs=1)


def scaled(estimator):
    return make_pipeline(preprocessing.StandardScaler(), estimator)


def assert_same(got, expected):
    assert got.shape == expected.shape
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(got, expected, rtol=0, atol=2e-5 * abs(expected).max())
    else:
        np.testing.assert_array_equal(got, expected)


ON_THE_CORE = {
    "forest": (lambda: ensemble.RandomForestClassifier(6, random_state=0), "classes", "predict"),
    "boosting": (lambda: ensemble.GradientBoostingClassifier(**FEW), "classes", "predict_proba"),
    "isolation": (lambda: ensemble.IsolationForest(n_estimators=5, max_samples=32, random_state=0), "two", "predict"),
    "svm": (lambda: scaled(svm.SVC()), "classes", "predict"),
    "pca": (lambda: make_pipeline(decomposition.PCA(3), linear_model.LogisticRegression()), "classes", "predict_proba"),
    "mlp": (lambda: neural_network.MLPClassifier(8, max_iter=50, random_state=0), "classes", "predict"),
}


@pytest.mark.parametrize("name", ON_THE_CORE)
def test_predicts_as_scikit_learn_does_in_qemu(name):
    make, target, method = ON_THE_CORE[name]
    method = getattr(make().fit(X, TARGETS[target]), method)
    assert_same(barejax.compile(method, ROWS, target="cortex-m4f")(ROWS), method(ROWS))


OTHERS = {
    "extra trees": (lambda: ensemble.ExtraTreesClassifier(**FEW), "classes two", "predict predict_proba"),
    "boosting": (lambda: ensemble.GradientBoostingClassifier(**FEW), "classes two", "predict decision_function"),
    "histograms": (lambda: ensemble.HistGradientBoostingClassifier(max_iter=4), "classes two", "predict_proba"),
    "regression": (lambda: ensemble.GradientBoostingRegressor(**FEW), "number", "predict"),
    "ada": (lambda: ensemble.AdaBoostClassifier(n_estimators=4), "classes", "predict"),
    "isolation": (lambda: ensemble.IsolationForest(n_estimators=4, max_features=2), "two", "decision_function"),
    "svm": (lambda: svm.SVC(), "classes two", "predict decision_function"),
    "platt": (lambda: svm.SVC(probability=True), "classes two", "predict predict_proba decision_function"),
    "polynomial svm": (lambda: scaled(svm.NuSVC(kernel="poly", nu=0.2)), "classes", "predict"),
    "linear svm": (lambda: svm.SVC(kernel="linear"), "classes two", "predict"),
    "liblinear": (lambda: svm.LinearSVC(), "classes two", "predict decision_function"),
    "svr": (lambda: svm.SVR(), "number", "predict"),
    "one class": (lambda: svm.OneClassSVM(), "two", "predict decision_function"),
    "logistic": (lambda: linear_model.LogisticRegression(), "two", "predict predict_proba decision_function"),
    "ridge": (lambda: make_pipeline(preprocessing.PolynomialFeatures(), linear_model.Ridge()), "number", "predict"),
    "lda": (lambda: discriminant_analysis.LinearDiscriminantAnalysis(), "classes", "predict predict_proba"),
    "bayes": (lambda: naive_bayes.GaussianNB(), "classes", "predict_proba"),
    "neighbours": (lambda: neighbors.KNeighborsClassifier(3), "classes", "predict"),
    "means": (lambda: cluster.KMeans(3, random_state=0), "two", "predict transform"),
    "steps": (lambda: make_pipeline(impute.SimpleImputer(), preprocessing.Normalizer()), "two", "transform"),
    "xgboost": (lambda: boosted("xgboost", "Classifier"), "two", "predict predict_proba"),
    "xgboost number": (lambda: boosted("xgboost", "Regressor"), "number", "predict"),
    "lightgbm": (lambda: boosted("lightgbm", "Classifier"), "classes two", "predict predict_proba"),
    "lightgbm number": (lambda: boosted("lightgbm", "Regressor"), "number", "predict"),
}


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("name", "target", "method"),
    [(name, t, m) for name, (_, targets, methods) in OTHERS.items() for t in targets.split() for m in methods.split()],
)
def test_other_estimators(name, target, method):
    method = getattr(OTHERS[name][0]().fit(np.float32(X), TARGETS[target]), method)
    assert_same(np.asarray(barejax.load_model(method, ROWS, optimize="size").function(ROWS)), method(ROWS))


REGRESSORS = {
    "tree": lambda: tree.DecisionTreeRegressor(max_depth=5, random_state=0),
    "histograms": lambda: ensemble.HistGradientBoostingRegressor(max_iter=3),
    "xgboost": lambda: boosted("xgboost", "Regressor"),
    "lightgbm": lambda: boosted("lightgbm", "Regressor"),
}


@pytest.mark.parametrize(("prepare", "optimize"), [(lambda x: x, "speed"), (scaled, "size")], ids=["plain", "scaled"])
@pytest.mark.parametrize("name", REGRESSORS)
def test_thresholds_and_missing_values_decide_as_in_the_library(name, prepare, optimize):
    """The thresholds are values of the data or lie midway between two, so all are on a grid of 0.05."""
    training = np.where(np.random.default_rng(1).random(X.shape) < [0.1, 0, 0.1, 0], np.nan, X)
    method = prepare(REGRESSORS[name]()).fit(training, TARGETS["number"]).predict
    rows = np.round(ROWS.repeat(8, 0) * 20 + np.random.default_rng(2).integers(-2, 3, (400, 4))) / np.float32(20)
    rows = np.concatenate([rows, np.nextafter(rows, 9), np.nextafter(rows, -9)]).astype(np.float32)
    rows[np.random.default_rng(3).random(rows.shape) < 0.05] = np.nan
    assert_same(barejax.compile(method, rows, optimize=optimize)(rows), method(rows))


def test_rows_in_float64_keep_their_side_of_a_threshold():
    method = scaled(boosted("xgboost", "Classifier")).fit(X, Y).predict_proba
    assert_same(barejax.compile(method, X, optimize="size")(X), method(X))


def test_a_tied_vote_goes_to_the_first_class():
    noise = np.random.default_rng(0).integers(2, size=len(X))
    forest = ensemble.RandomForestClassifier(10, random_state=0).fit(X, noise)
    assert np.any(forest.predict_proba(ROWS) == 0.5)
    assert_same(barejax.compile(forest.predict, ROWS, optimize="size")(ROWS), forest.predict(ROWS))


def test_text_labels_become_indices_and_a_model_is_an_ordinary_function():
    model = tree.DecisionTreeClassifier(max_depth=3).fit(X, np.array(["walk", "run", "sit"])[Y])
    with pytest.warns(barejax.BarejaxWarning, match="index in classes_"):
        predict = barejax.load_model(model.predict, X[:1]).function
    indices = jax.vmap(lambda row: predict(row[None] / 2)[0])(2 * ROWS)
    assert_same(model.classes_[indices], model.predict(ROWS))


def test_a_setting_that_the_converter_ignores_is_refused():
    model = linear_model.Ridge().fit(X, TARGETS["number"])
    model._decision_function = lambda rows: np.exp(rows @ model.coef_)
    with pytest.raises(barejax.CompileError, match="cannot be compiled faithfully"):
        barejax.compile(model.predict, X[:1])


@pytest.mark.parametrize(
    ("source", "example", "message"),
    [
        (lambda: svm.SVC().predict, X[:1], "not fitted"),
        (lambda: svm.SVC().fit(X, Y), X[:1], "try: one of its methods"),
        (lambda: svm.SVC().fit(X, Y).score, X[:1], "the methods that can are predict"),
        (lambda: svm.SVC().fit(X, Y).predict, X[0], "a batch of rows"),
        (lambda: svm.SVC().fit(X, Y).predict, X[:1, :3], "has 3 features"),
        (lambda: "forest.joblib", X[:1], "could run code"),
    ],
)
def test_refusals(source, example, message):
    with pytest.raises(barejax.CompileError, match=message):
        barejax.compile(source(), example)
