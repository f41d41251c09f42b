"""Hugging Face models, built from a configuration: our loss is their own."""

import numpy as np
import pytest
import torch
from torch_networks.networks import codes, made

import posterity as po

transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.filterwarnings("ignore::posterity.PosterityWarning")
IDS = torch.tensor(np.random.default_rng(0).integers(1, 11, (6, 7)))
MASK = (torch.arange(7) < torch.tensor([7, 5, 6, 7, 4, 7])[:, None]).long()
BATCH = {"input_ids": IDS, "attention_mask": MASK, "labels": IDS.where(MASK > 0, -100)}
TIGHT = {"likelihood": "categorical", "prior_precision": 1e9}


def causal():
    sizes = {"n_embd": 8, "n_layer": 1, "n_head": 2, "n_positions": 8, "vocab_size": 11}
    tokens = {"bos_token_id": 0, "eos_token_id": 0}
    config = transformers.GPT2Config(**sizes, **tokens, initializer_range=0.5)
    return transformers.GPT2LMHeadModel(config).eval()


def translator():
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2, "vocab_size": 11}
    config = transformers.T5Config(**sizes, decoder_start_token_id=0)
    return transformers.T5ForConditionalGeneration(config).eval()


def loss(post, *rows):
    return -post.diagnose(*rows).chains["train_log_density"].item()


@pytest.mark.parametrize(
    ("make", "subset"),
    [(causal, "transformer.ln_f.*"), (causal, None), (translator, "decoder.final*")],
)
def test_the_loss_is_the_models_own(make, subset, tmp_path):
    model = made(make)
    post = po.laplace(model, [BATCH], subset=subset, **TIGHT)
    assert loss(post) == pytest.approx(model(**BATCH).loss.item(), abs=1e-3)
    assert ("labels_shifted" in codes(post)) == (make is causal)
    post.save(tmp_path / "m")
    loaded = po.load(tmp_path / "m", network=make())
    assert "training_rows" in codes(loaded, [BATCH])
    pred = loaded.predict(BATCH)
    expected = model(**BATCH).logits.softmax(-1).detach()
    np.testing.assert_allclose(pred.unflatten(pred.probs), expected, atol=1e-3)


def test_labels_passed_apart_are_shifted_only_if_they_copy_the_inputs():
    model, options = made(causal), TIGHT | {"subset": "transformer.ln_f.*"}
    own = model(IDS, labels=IDS).loss.item()
    assert loss(po.laplace(model, IDS, IDS, **options)) == pytest.approx(own, abs=1e-3)
    by_hand = po.laplace(model, IDS[:, :-1], IDS[:, 1:], **options)
    assert loss(by_hand) == pytest.approx(own, abs=1e-3)
    assert "loss_differs" not in codes(by_hand)


def test_a_loss_that_is_not_ours_is_reported():
    class Smoothed(torch.nn.Embedding):
        def forward(self, input_ids, labels=None):
            logits, cross_entropy = super().forward(input_ids), torch.nn.functional.cross_entropy
            if labels is None:
                return {"logits": logits}
            return {"logits": logits, "loss": cross_entropy(logits.mT, labels, label_smoothing=0.5)}

    batch = {"input_ids": IDS, "labels": IDS}
    assert "loss_differs" in codes(po.laplace(made(lambda: Smoothed(11, 11)), [batch], **TIGHT))
