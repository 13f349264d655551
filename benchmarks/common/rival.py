"""SetFit or logistic regression on one target. `rivals.py` runs this, outside our environment.

python rival.py setfit|setfit-balanced|logistic MODEL SEED ROWS.json PREDICTIONS.json
"""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

PAIRS_FOR_A_TEXT = 20  # of each kind, as in SetFit's paper


def tuned_head(encoder, seed, texts, labels, balanced=False):
    """Its one setting is chosen on the pool, as our learning rate is."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV, StratifiedKFold

    search = GridSearchCV(
        LogisticRegression(max_iter=2000, class_weight="balanced" if balanced else None),
        {"C": [0.1, 1, 10, 100, 1000]},
        scoring="f1_macro" if balanced else "accuracy",
        cv=StratifiedKFold(4, shuffle=True, random_state=seed),
    )
    return search.fit(encoder.encode(texts), labels).best_estimator_


def tuned_heads(encoder, seed, texts, labels):
    """For several labels a row. The pool chooses the penalty and the threshold, as ours."""
    import numpy as np
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import f1_score
    from sklearn.model_selection import KFold, cross_val_predict
    from sklearn.multiclass import OneVsRestClassifier

    x, y, tried = encoder.encode(texts), np.array(labels), []
    for strength in 1, 10, 100, 1000:
        heads = OneVsRestClassifier(LogisticRegression(C=strength, max_iter=2000))
        folds = KFold(4, shuffle=True, random_state=seed)
        shares = cross_val_predict(heads, x, y, cv=folds, method="predict_proba")
        for cut in np.arange(0.05, 0.6, 0.05):
            tried.append((f1_score(y, shares > cut, average="micro"), heads, cut))
    return max(tried, key=lambda own: own[0])[1:]


def logistic(model, seed, texts, labels, test):
    from sentence_transformers import SentenceTransformer

    encoder = SentenceTransformer(model, device="cpu")
    return tuned_head(encoder, seed, texts, labels).predict(encoder.encode(test))


def setfit(model, seed, texts, labels, test, balanced=False):
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    several = isinstance(labels[0], list)
    strategy = "one-vs-rest" if several else None
    classifier = SetFitModel.from_pretrained(model, device="cpu", multi_target_strategy=strategy)
    # The default penalty underfits many classes. This one is chosen before the encoder has seen
    # the labels, and the trainer fits the head again afterwards.
    if several:
        classifier.model_head, cut = tuned_heads(classifier.model_body, seed, texts, labels)
    else:
        classifier.model_head = tuned_head(classifier.model_body, seed, texts, labels, balanced)
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder, num_iterations=PAIRS_FOR_A_TEXT, seed=seed, save_strategy="no", report_to="none"
        )
        rows = Dataset.from_dict({"text": texts, "label": labels})
        Trainer(classifier, arguments, train_dataset=rows).train()
    return classifier.predict_proba(test) > cut if several else classifier.predict(test)


if __name__ == "__main__":
    name, model, seed, rows, output = sys.argv[1:]
    balanced = partial(setfit, balanced=True)
    method = {"logistic": logistic, "setfit": setfit, "setfit-balanced": balanced}[name]
    predictions = method(model, int(seed), **json.loads(Path(rows).read_text()))
    Path(output).write_text(json.dumps(predictions.tolist()))
