from .fitting import panel_net as panel_net
from .inference import PanelSummary as PanelSummary
from .options import Convolution as Convolution
from .options import Dropout as Dropout
from .options import EarlyStopping as EarlyStopping
from .options import Penalty as Penalty
from .options import Training as Training
from .result import PanelNet as PanelNet
