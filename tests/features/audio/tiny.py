"""Speech models that need no download."""


def save_tiny_speech(folder, kind="Wav2Vec2", **settings):
    """Save a small random model with two blocks of 16 units. Whisper takes 1 s at once."""
    import torch
    import transformers

    if kind == "Whisper":
        extractor = transformers.WhisperFeatureExtractor(feature_size=20, chunk_length=1)
        sizes = {"d_model": 16, "num_mel_bins": 20, "max_source_positions": 50, "vocab_size": 4}
        sizes |= dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], 0)
        sizes |= {"decoder_start_token_id": 0, "begin_suppress_tokens": None, "init_std": 0.2}
        for half in ("encoder", "decoder"):
            sizes |= {f"{half}_layers": 2, f"{half}_attention_heads": 2, f"{half}_ffn_dim": 16}
    else:
        extractor = transformers.Wav2Vec2FeatureExtractor()
        sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
        sizes |= {"intermediate_size": 16, "conv_dim": [8] * 7, "initializer_range": 0.2}
        sizes |= {"num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2}
    cls = getattr(transformers, f"{kind}Model")
    torch.manual_seed(0)
    cls(cls.config_class(**sizes | settings)).save_pretrained(folder)
    extractor.save_pretrained(folder)
    return folder
