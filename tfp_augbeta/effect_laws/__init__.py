"""The distributions that group effects can have. Each is one module and one entry here.

Building a model needs no TensorFlow, so the laws import it inside the methods that use it.
"""

from tfp_augbeta.effect_laws.base import EffectLaw
from tfp_augbeta.effect_laws.gamma import Gamma
from tfp_augbeta.effect_laws.normal import Normal
from tfp_augbeta.effect_laws.student import Student

EFFECT_LAWS: dict[str, EffectLaw] = {"normal": Normal(), "student": Student(), "gamma": Gamma()}
