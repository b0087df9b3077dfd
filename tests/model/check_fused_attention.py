"""Triton chooses its interpreter when it is imported, so this runs in a process of its own."""

if __name__ == "__main__":
    import torch

    from rulevec.model.attention import Pattern, plain
    from rulevec.model.backbone import apply_rotary_emb
    from rulevec.model.dropout import NO_DROPOUT
    from rulevec.model.fused_attention import fused_attention
    from rulevec.model.packing import padded_pack

    # One sample has three tiles, one has tiles without a key, two are blank and one is empty.
    slots, blanks = torch.arange(145), torch.tensor([-1, -1, -1, 145, 9, 0])
    is_key = slots < torch.tensor([145, 2, 64, 1, 1, 1])[:, None]
    is_wanted = slots < torch.tensor([5, 140, 65, 0, 0, 0])[:, None]
    pack = padded_pack(is_key, is_wanted, 24, 2, blanks, 145 + 140 + 65 + 145 + 9)
    torch.manual_seed(0)
    angles = 7 * torch.rand(145, 16)
    freqs_cis = torch.stack([angles.cos(), angles.sin()], dim=-1)
    pattern = Pattern(queries=pack.every, keys=pack.keys, freqs_cis=freqs_cis, kernel="plain")
    qkv = torch.randn(len(pack.every.slots), 3, 2, 32, requires_grad=True)
    q, k = (apply_rotary_emb(part, pattern.query_freqs) for part in qkv.unbind(1)[:2])
    results = fused_attention(qkv, pattern), plain(q, k, qkv[:, 2], pattern, NO_DROPOUT)
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
    d_out = torch.randn_like(results[0])
    torch.testing.assert_close(
        *(torch.autograd.grad(result, qkv, d_out) for result in results), atol=1e-4, rtol=1e-4
    )
