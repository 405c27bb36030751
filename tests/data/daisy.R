# Makes daisy.json with R's cluster package:  Rscript tests/data/daisy.R > tests/data/daisy.json
library(cluster)
set.seed(1)
n <- 14
sizes <- c("xs", "s", "m", "l", "xl")
complete <- data.frame(
  age = sample(18:80, n, TRUE),
  income = round(rexp(n) * 30000, 2),
  constant = 7,
  colour = factor(sample(c("red", "green", "blue"), n, TRUE)),
  size = ordered(sample(c("xs", "s", "xl"), n, TRUE), sizes),
  member = runif(n) < 0.5,
  rare = runif(n) < 0.3,
  rarer = runif(n) < 0.2
)
gappy <- complete
for (column in 2:8) gappy[runif(n) < 0.2, column] <- NA
weights <- c(2, 1, 0.5, 3, 1, 0, 4, 0.25)

listed <- function(x) {
  cells <- if (is.factor(x)) paste0('"', x, '"') else if (is.logical(x)) tolower(x) else sprintf("%.17g", x)
  paste0("[", paste(ifelse(is.na(x), "null", cells), collapse = ","), "]")
}
gower <- function(x, w) {
  listed(c(daisy(x, "gower", type = list(symm = 6, asymm = 7:8), weights = w, warnType = FALSE)))
}
case <- function(name, x) {
  sprintf('"%s": {"table": {%s},\n"plain": %s,\n"weighted": %s}', name,
          paste(sprintf('"%s": %s', names(x), sapply(x, listed)), collapse = ",\n"),
          gower(x, rep(1, 8)), gower(x, weights))
}
cat('{"weights": ', listed(weights), ",\n", case("complete", complete), ",\n",
    case("gappy", gappy), "}\n", sep = "")
