from hookproof._shipped import Shipped

SUBJECT = Shipped(
    name="peft",
    summary="the installed peft's adapters, on transformers' models",
    package=__name__,
    oldest="0.15",
    networks="stock",
)
