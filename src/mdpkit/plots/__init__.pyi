from .bandits import comparison as comparison
from .bandits import study as study
from .style import save as save
