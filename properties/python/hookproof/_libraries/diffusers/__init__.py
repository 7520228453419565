from hookproof._shipped import Shipped

SUBJECT = Shipped(
    name="diffusers",
    summary="the installed diffusers' HookRegistry",
    package=__name__,
    adapter="Diffusers",
    oldest="0.35",
    networks="stock",
)
