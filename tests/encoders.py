"""Tiny encoders with random weights, saved as their makers save them."""

import pytest

FAMILIES = ["wav2vec2", "xls-r", "mms", "hubert", "mhubert", "wavlm", "whisper"]
WIDTH = 32


def tiny_encoder(folder, family="wav2vec2", seed=0, **saving):
    """Saves one of four layers into `folder`, with the head that real checkpoints have, and returns it."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(seed)
    if family == "whisper":
        sizes = {"d_model": WIDTH, "encoder_layers": 4, "encoder_ffn_dim": 32, "encoder_attention_heads": 2}
        sizes |= {"decoder_layers": 1, "decoder_ffn_dim": 8, "decoder_attention_heads": 2, "init_std": 0.1}
        model = transformers.WhisperForConditionalGeneration(transformers.WhisperConfig(**sizes))
    else:
        name = {"hubert": "Hubert", "mhubert": "Hubert", "wavlm": "WavLM"}.get(family, "Wav2Vec2")
        sizes = {"hidden_size": WIDTH, "num_hidden_layers": 4, "intermediate_size": 32, "num_attention_heads": 2}
        sizes |= {"conv_dim": [16] * 7, "num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2}
        if family in ("xls-r", "mms"):
            sizes |= {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}
        if family == "mms":
            sizes |= {"adapter_attn_dim": 4, "hidden_act": "gelu_new", "num_conv_pos_embeddings": 7}
        if family == "mhubert":
            sizes |= {"conv_pos_batch_norm": True, "feat_proj_layer_norm": False, "hidden_act": "swish"}
        if family == "wavlm":
            sizes |= {"num_buckets": 16, "max_bucket_distance": 30}
        model = getattr(transformers, f"{name}ForCTC")(getattr(transformers, f"{name}Config")(**sizes))
        with torch.no_grad():  # Fresh biases are 0, gains are 1 and attention is even, which would hide mistakes.
            for weight in model.parameters():
                weight += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder, **saving)
    return model.eval()
