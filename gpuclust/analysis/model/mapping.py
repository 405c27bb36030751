"""Place the rows on a plane so that their distances are kept as well as may be."""

from gpuclust._measuring import read_rows
from gpuclust.analysis.findings import Log
from gpuclust.analysis.model.scaling import mean_filled
from gpuclust.plot.maps import N_LANDMARKS, Projection, has_principal_axes, project_source
from gpuclust.validate.procedure import Procedure, with_root_of_gower


def draw_map(procedure: Procedure, metric_name: str, log: Log) -> Projection:
    source = with_root_of_gower(procedure.source)
    if metric_name == "euclidean":
        source = read_rows(mean_filled(procedure.data), metric_name, {})
    if len(source) > N_LANDMARKS and not has_principal_axes(source):
        log.notes.append(f"The map's axes are fitted to {N_LANDMARKS} of the rows.")
    return project_source(source, procedure.backend)
