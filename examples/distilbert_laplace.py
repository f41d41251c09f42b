"""Make Hugging Face's DistilBERT sentiment model Bayesian.

The sentences in reviews.csv are model-written and model-labelled. They stand in for the model's
training rows, so the posterior doubts whatever is unlike them.

    pip install torch transformers
    python examples/distilbert_laplace.py
"""

from pathlib import Path

import pandas as pd
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import posterity as po

NAME = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
NEW = [
    "A delightful film from start to finish.",
    "A tedious mess.",
    "Well, that was certainly a film.",
    "The train to the coast leaves at nine.",
    "Der Film war wunderbar.",
]


def main():
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    model = AutoModelForSequenceClassification.from_pretrained(NAME)
    reviews = pd.read_csv(Path(__file__).with_name("reviews.csv")).sample(frac=1, random_state=0)

    def tokens(texts):
        return tokenizer(list(texts), padding=True, return_tensors="pt")

    def batch(rows):
        return {**tokens(rows.text), "labels": torch.tensor(rows.label.tolist())}

    post = po.laplace(
        model,
        [batch(reviews[:20]), batch(reviews[20:40])],
        likelihood="categorical",
        subset="last_layer",
        validation=[batch(reviews[40:])],
    )
    print(post.diagnose())

    pred = post.predict(tokens(NEW))
    with torch.no_grad():
        network = model(**tokens(NEW)).logits.softmax(1)[:, 1].numpy()
    columns = {
        "P(positive), network": network,
        "posterior": pred.probs[:, 1],
        "mutual information": pred.mutual_information,
    }
    print(pd.DataFrame(columns, NEW).round(3).to_string())


if __name__ == "__main__":
    main()
