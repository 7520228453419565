from hookproof._shipped import Shipped

SUBJECT = Shipped(
    name="diffusers+accelerate",
    summary="both of those on the same modules",
    package=__name__,
    adapter="Mixed",
)
