from hookproof._shipped import Shipped

SUBJECT = Shipped(
    name="transformers",
    summary="the installed transformers' features, on its own models",
    package=__name__,
    oldest="4.56",
    networks="stock",
)
