# Makes diana.json with R's cluster package:  Rscript tests/data/diana.R > tests/data/diana.json
library(cluster)
set.seed(1)
blobs <- round(matrix(rnorm(180), 60) + 4 * (1:60 %% 3), 4)
skewed <- round(matrix(rexp(80)^3, 40), 6)
answers <- matrix(sample(5, 120, TRUE), 30)

numbers <- function(x) paste0("[", paste(sprintf("%.15g", x), collapse = ","), "]")
rows <- function(x) paste0("[", paste(apply(x, 1, numbers), collapse = ","), "]")
case <- function(name, x, metric) {
  tree <- as.hclust(diana(x, metric = metric))
  sprintf('"%s": {"metric": "%s",\n"X": %s,\n"merge": %s,\n"height": %s}',
          name, metric, rows(x), rows(tree$merge), numbers(tree$height))
}
cat("{", paste(case("blobs", blobs, "euclidean"), case("skewed", skewed, "euclidean"),
               case("tied", answers, "manhattan"), sep = ",\n"), "}\n", sep = "")
