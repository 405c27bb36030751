// Reciprocal nearest neighbours merge. A first row of flags marks the clusters that lack a partner,
// a second the higher of each pair, and a third all clusters but the lower ones.
KERNEL flag_pairs(const int64* alive, int64 n_alive, const int64* partners, bool* flags) {
    const int64 entry = thread_in_grid();
    if (entry >= n_alive) return;
    const int64 cluster = alive[entry], partner = partners[cluster];
    const bool merges = partner != GONE && partners[partner] == cluster;
    flags[entry] = partner == GONE;
    flags[n_alive + entry] = merges && partner < cluster;
    flags[2 * n_alive + entry] = !merges || partner < cluster;
}
