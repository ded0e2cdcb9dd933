//! HDBSCAN as scikit-learn runs it with `min_cluster_size` 3, down to the clusters' numbers.
//!
//! Prim's algorithm visits each single-linkage cluster in one run. So in that order every cluster
//! is a range, and it splits at its longest edge: no tree or distance matrix is needed.

use std::collections::VecDeque;
use std::ops::Range;

/// Also `min_samples`, which counts the point itself.
const MIN_CLUSTER_SIZE: usize = 3;

struct Cluster {
    /// Its places in the visiting order.
    places: Range<usize>,
    parent: usize,
    /// The density, as one over a distance, at which it split from its parent.
    birth: f64,
    stability: f64,
}

/// Each point's cluster, or `None` for noise. Distinct points must be some way apart.
pub fn labels(count: usize, distance: impl Fn(usize, usize) -> f64) -> Vec<Option<usize>> {
    let mut labels = vec![None; count];
    if count >= 2 * MIN_CLUSTER_SIZE {
        let (order, edges) = visit(count, distance);
        for (label, places) in most_stable(&condense(&edges)).into_iter().enumerate() {
            order[places].iter().for_each(|&point| labels[point] = Some(label));
        }
    }
    labels
}

/// Prim's order under mutual reachability, and the edge that joined each point after the first.
fn visit(count: usize, distance: impl Fn(usize, usize) -> f64) -> (Vec<usize>, Vec<f64>) {
    let mut row = Vec::with_capacity(count);
    let core_distance = |point| {
        row.clear();
        row.extend((0..count).map(|other| distance(point, other)));
        *row.select_nth_unstable_by(MIN_CLUSTER_SIZE - 1, f64::total_cmp).1
    };
    let core: Vec<f64> = (0..count).map(core_distance).collect();
    let mut waiting: Vec<_> = (1..count).map(|point| (point, f64::INFINITY)).collect();
    let (mut order, mut edges) = (vec![0], Vec::new());
    while !waiting.is_empty() {
        let last = order[order.len() - 1];
        for (point, reach) in &mut waiting {
            *reach = reach.min(distance(last, *point).max(core[last]).max(core[*point]));
        }
        let nearest = (0..waiting.len()).min_by(|&a, &b| waiting[a].1.total_cmp(&waiting[b].1));
        let (point, reach) = waiting.remove(nearest.expect("one is waiting"));
        order.push(point);
        edges.push(reach);
    }
    (order, edges)
}

/// Each edge's place in the order of length.
///
/// Equal edges are common, and their order can move a cut. scikit-learn leaves it to NumPy's
/// `argsort`, which on x86-64 sorts up to 256 values with a bitonic network. So does this.
fn ranks(edges: &[f64]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..edges.len()).collect();
    for size in (1..=edges.len().next_power_of_two().ilog2()).map(|power| 1usize << power) {
        let halvings = (0..size.ilog2() - 1).rev().map(|power| 1 << power);
        for mask in std::iter::once(size - 1).chain(halvings) {
            for (low, high) in (0..edges.len()).map(|low| (low, low ^ mask)) {
                if low < high && high < edges.len() && edges[order[high]] < edges[order[low]] {
                    order.swap(low, high);
                }
            }
        }
    }
    let mut ranks = vec![0; edges.len()];
    order.into_iter().enumerate().for_each(|(rank, edge)| ranks[edge] = rank);
    ranks
}

/// The root, then every cluster, breadth first.
fn condense(edges: &[f64]) -> Vec<Cluster> {
    let (all, ranks) = (0..edges.len() + 1, ranks(edges));
    let mut clusters = vec![Cluster { places: all.clone(), parent: 0, birth: 0.0, stability: 0.0 }];
    let mut queue = VecDeque::from([(all, 0)]);
    while let Some((places, cluster)) = queue.pop_front() {
        let longest = (places.start..places.end - 1).max_by_key(|&edge| ranks[edge]);
        let cut = longest.expect("a cluster has edges");
        let density = edges[cut].recip();
        let halves = [places.start..cut + 1, cut + 1..places.end];
        let is_split = halves.iter().all(|half| half.len() >= MIN_CLUSTER_SIZE);
        for half in halves {
            if !is_split && half.len() >= MIN_CLUSTER_SIZE {
                queue.push_back((half, cluster));
                continue;
            }
            clusters[cluster].stability += (density - clusters[cluster].birth) * half.len() as f64;
            if is_split {
                queue.push_back((half.clone(), clusters.len()));
                clusters.push(Cluster {
                    places: half,
                    parent: cluster,
                    birth: density,
                    stability: 0.0,
                });
            }
        }
    }
    clusters
}

/// Excess of mass: a cluster stands unless its descendants together are more stable.
fn most_stable(clusters: &[Cluster]) -> Vec<Range<usize>> {
    let (mut below, mut stands) = (vec![0.0; clusters.len()], vec![false; clusters.len()]);
    for (index, cluster) in clusters.iter().enumerate().skip(1).rev() {
        stands[index] = cluster.stability >= below[index];
        below[cluster.parent] += cluster.stability.max(below[index]);
    }
    let mut chosen = Vec::new();
    for (index, cluster) in clusters.iter().enumerate().skip(1) {
        if stands[cluster.parent] {
            stands[index] = true;
        } else if stands[index] {
            chosen.push(cluster.places.clone());
        }
    }
    chosen
}
