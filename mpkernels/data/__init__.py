"""Public data sets, which are downloaded when missing, and your own from CSV files."""

from mpkernels._pickles import publish as _publish
from mpkernels.data import utils as utils
from mpkernels.data._adapters import AsGraphPredDataset as AsGraphPredDataset
from mpkernels.data._adapters import AsLinkPredDataset as AsLinkPredDataset
from mpkernels.data._adapters import AsNodePredDataset as AsNodePredDataset
from mpkernels.data._base import DGLBuiltinDataset as DGLBuiltinDataset
from mpkernels.data._base import DGLDataset as DGLDataset
from mpkernels.data._by_name import AmazonCoBuy as AmazonCoBuy
from mpkernels.data._by_name import Coauthor as Coauthor
from mpkernels.data._by_name import load_data as load_data
from mpkernels.data._by_name import load_knowledge_graph as load_knowledge_graph
from mpkernels.data._by_name import register_data_args as register_data_args
from mpkernels.data._communities import CoraBinary as CoraBinary
from mpkernels.data._communities import SBMMixtureDataset as SBMMixtureDataset
from mpkernels.data._communities import sample_sbm as sample_sbm
from mpkernels.data._csv import CSVDataset as CSVDataset
from mpkernels.data._csv_cells import DefaultDataParser as DefaultDataParser
from mpkernels.data._files import fetch as fetch
from mpkernels.data._fraud import FraudAmazonDataset as FraudAmazonDataset
from mpkernels.data._fraud import FraudDataset as FraudDataset
from mpkernels.data._fraud import FraudYelpDataset as FraudYelpDataset
from mpkernels.data._geom_gcn import ActorDataset as ActorDataset
from mpkernels.data._geom_gcn import ChameleonDataset as ChameleonDataset
from mpkernels.data._geom_gcn import CornellDataset as CornellDataset
from mpkernels.data._geom_gcn import GeomGCNDataset as GeomGCNDataset
from mpkernels.data._geom_gcn import SquirrelDataset as SquirrelDataset
from mpkernels.data._geom_gcn import TexasDataset as TexasDataset
from mpkernels.data._geom_gcn import WisconsinDataset as WisconsinDataset
from mpkernels.data._gin import GINDataset as GINDataset
from mpkernels.data._graph_sets import BA2MotifDataset as BA2MotifDataset
from mpkernels.data._graph_sets import CLUSTERDataset as CLUSTERDataset
from mpkernels.data._graph_sets import FakeNewsDataset as FakeNewsDataset
from mpkernels.data._graph_sets import LegacyPPIDataset as LegacyPPIDataset
from mpkernels.data._graph_sets import PATTERNDataset as PATTERNDataset
from mpkernels.data._graph_sets import PPIDataset as PPIDataset
from mpkernels.data._graph_sets import ZINCDataset as ZINCDataset
from mpkernels.data._karate import KarateClubDataset as KarateClubDataset
from mpkernels.data._knowledge import FB15k237Dataset as FB15k237Dataset
from mpkernels.data._knowledge import FB15kDataset as FB15kDataset
from mpkernels.data._knowledge import KnowledgeGraphDataset as KnowledgeGraphDataset
from mpkernels.data._knowledge import WN18Dataset as WN18Dataset
from mpkernels.data._minigc import MiniGCDataset as MiniGCDataset
from mpkernels.data._molecules import PeptidesFunctionalDataset as PeptidesFunctionalDataset
from mpkernels.data._molecules import PeptidesStructuralDataset as PeptidesStructuralDataset
from mpkernels.data._molecules import QM7bDataset as QM7bDataset
from mpkernels.data._molecules import QM9Dataset as QM9Dataset
from mpkernels.data._molecules import QM9EdgeDataset as QM9EdgeDataset
from mpkernels.data._motifs import BACommunityDataset as BACommunityDataset
from mpkernels.data._motifs import BAShapeDataset as BAShapeDataset
from mpkernels.data._motifs import TreeCycleDataset as TreeCycleDataset
from mpkernels.data._motifs import TreeGridDataset as TreeGridDataset
from mpkernels.data._movielens import MovieLensDataset as MovieLensDataset
from mpkernels.data._node_sets import AmazonCoBuyComputerDataset as AmazonCoBuyComputerDataset
from mpkernels.data._node_sets import AmazonCoBuyPhotoDataset as AmazonCoBuyPhotoDataset
from mpkernels.data._node_sets import CoauthorCSDataset as CoauthorCSDataset
from mpkernels.data._node_sets import CoauthorPhysicsDataset as CoauthorPhysicsDataset
from mpkernels.data._node_sets import CoraFullDataset as CoraFullDataset
from mpkernels.data._node_sets import FlickrDataset as FlickrDataset
from mpkernels.data._node_sets import GNNBenchmarkDataset as GNNBenchmarkDataset
from mpkernels.data._node_sets import RedditDataset as RedditDataset
from mpkernels.data._node_sets import WikiCSDataset as WikiCSDataset
from mpkernels.data._node_sets import YelpDataset as YelpDataset
from mpkernels.data._planetoid import CitationGraphDataset as CitationGraphDataset
from mpkernels.data._planetoid import CiteseerGraphDataset as CiteseerGraphDataset
from mpkernels.data._planetoid import CoraGraphDataset as CoraGraphDataset
from mpkernels.data._planetoid import PubmedGraphDataset as PubmedGraphDataset
from mpkernels.data._rdf import AIFBDataset as AIFBDataset
from mpkernels.data._rdf import AMDataset as AMDataset
from mpkernels.data._rdf import BGSDataset as BGSDataset
from mpkernels.data._rdf import Entity as Entity
from mpkernels.data._rdf import MUTAGDataset as MUTAGDataset
from mpkernels.data._rdf import RDFGraphDataset as RDFGraphDataset
from mpkernels.data._rdf import Relation as Relation
from mpkernels.data._sst import SSTDataset as SSTDataset
from mpkernels.data._superpixels import CIFAR10SuperPixelDataset as CIFAR10SuperPixelDataset
from mpkernels.data._superpixels import COCOSuperpixelsDataset as COCOSuperpixelsDataset
from mpkernels.data._superpixels import MNISTSuperPixelDataset as MNISTSuperPixelDataset
from mpkernels.data._superpixels import SuperPixelDataset as SuperPixelDataset
from mpkernels.data._superpixels import VOCSuperpixelsDataset as VOCSuperpixelsDataset
from mpkernels.data._temporal import BitcoinOTCDataset as BitcoinOTCDataset
from mpkernels.data._temporal import GDELTDataset as GDELTDataset
from mpkernels.data._temporal import ICEWS18Dataset as ICEWS18Dataset
from mpkernels.data._tolokers import AmazonRatingsDataset as AmazonRatingsDataset
from mpkernels.data._tolokers import HeterophilousGraphDataset as HeterophilousGraphDataset
from mpkernels.data._tolokers import MinesweeperDataset as MinesweeperDataset
from mpkernels.data._tolokers import QuestionsDataset as QuestionsDataset
from mpkernels.data._tolokers import RomanEmpireDataset as RomanEmpireDataset
from mpkernels.data._tolokers import TolokersDataset as TolokersDataset
from mpkernels.data._tu import LegacyTUDataset as LegacyTUDataset
from mpkernels.data._tu import TUDataset as TUDataset
from mpkernels.data._wn18rr import WN18RRDataset as WN18RRDataset
from mpkernels.data.utils import *  # noqa: F403

BitcoinOTC = BitcoinOTCDataset
CoraFull = CoraFullDataset
GDELT = GDELTDataset
ICEWS18 = ICEWS18Dataset
KarateClub = KarateClubDataset
QM7b = QM7bDataset
QM9 = QM9Dataset
QM9Edge = QM9EdgeDataset
SBMMixture = SBMMixtureDataset
SST = SSTDataset
load_citeseer = CiteseerGraphDataset
load_cora = CoraGraphDataset
load_pubmed = PubmedGraphDataset

_publish(__name__)
