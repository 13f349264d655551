"""SetFit or logistic regression on one target. `rivals.py` runs this, outside our environment.

python rival.py setfit|logistic MODEL SEED ROWS.json PREDICTIONS.json
"""

import json
import sys
import tempfile
from pathlib import Path

PAIRS_FOR_A_TEXT = 20  # of each kind, as in SetFit's paper


def tuned_head(encoder, seed, texts, labels):
    """Its one setting is chosen on the pool, as our learning rate is."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV, StratifiedKFold

    search = GridSearchCV(
        LogisticRegression(max_iter=2000),
        {"C": [0.1, 1, 10, 100, 1000]},
        cv=StratifiedKFold(4, shuffle=True, random_state=seed),
    )
    return search.fit(encoder.encode(texts), labels).best_estimator_


def logistic(model, seed, texts, labels, test):
    from sentence_transformers import SentenceTransformer

    encoder = SentenceTransformer(model, device="cpu")
    return tuned_head(encoder, seed, texts, labels).predict(encoder.encode(test))


def setfit(model, seed, texts, labels, test):
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    classifier = SetFitModel.from_pretrained(model, device="cpu")
    # The default penalty underfits many classes. This one is chosen before the encoder has seen
    # the labels, and the trainer fits the head again afterwards.
    classifier.model_head = tuned_head(classifier.model_body, seed, texts, labels)
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder, num_iterations=PAIRS_FOR_A_TEXT, seed=seed, save_strategy="no", report_to="none"
        )
        rows = Dataset.from_dict({"text": texts, "label": labels})
        Trainer(classifier, arguments, train_dataset=rows).train()
    return classifier.predict(test)


if __name__ == "__main__":
    name, model, seed, rows, output = sys.argv[1:]
    method = {"logistic": logistic, "setfit": setfit}[name]
    predictions = method(model, int(seed), **json.loads(Path(rows).read_text()))
    Path(output).write_text(json.dumps(predictions.tolist()))
