from .errors import ModelError as ModelError
from .errors import NotCertified as NotCertified
from .model.mdp import MDP as MDP
