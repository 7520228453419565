def test_hooks():
    hookproof.check(Ours)  # Also takes programs=1000, seed=0, profile, device, known and out.
