"""A language model that needs no download."""


def save_tiny(folder, kind="GPTNeoXForCausalLM", seed=0):
    """Save a small random model that reads the words a to h."""
    import tokenizers
    import torch
    import transformers

    words = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({w: i for i, w in enumerate("?abcdefgh")}, unk_token="?")
    )
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, bos_token="?")
    tokenizer.save_pretrained(folder)
    cls = getattr(transformers, kind)
    sizes = {"vocab_size": 9, "hidden_size": 16, "num_hidden_layers": 2, "intermediate_size": 16}
    if kind.startswith("T5"):
        sizes = {"vocab_size": 9, "d_model": 16, "num_layers": 2, "d_ff": 16, "num_heads": 2}
    elif kind.startswith("Flaubert"):
        sizes = {"vocab_size": 9, "emb_dim": 16, "n_layers": 2, "n_heads": 2}
    elif kind.startswith(("GPT", "Bert")):
        sizes |= {"num_attention_heads": 2, "max_position_embeddings": 12}
    torch.manual_seed(seed)
    model = cls(cls.config_class(**sizes)).eval()
    model.save_pretrained(folder)
    return model
