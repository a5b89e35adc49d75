from barejax.frontends.session import Refusal, refusal

__all__ = ["Refusal", "refusal"]
