//! NCCL's graph of a topology.

use crate::topology::NodeKind::{self, *};
use crate::topology::rules::{self, LOCAL_GBS, Rules};
use crate::topology::{Element, Inventory, Item, Node};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wire {
    Loc,
    Nvl,
    C2c,
    Pci,
    Sys,
    Net,
}

#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub to: usize,
    pub wire: Wire,
    pub gbs: f32,
}

pub(super) struct Vertex<'a> {
    pub node: Node,
    pub element: &'a Element<'a>,
    pub edges: Vec<Edge>,
    /// For a GPU, the vertex that has its links: its DEV, or itself.
    pub card: usize,
    uplink: Option<usize>,
}

pub(super) struct Graph<'a> {
    pub vertices: Vec<Vertex<'a>>,
    /// Each kind's vertices, in the order of their creation.
    by_kind: [Vec<usize>; NodeKind::ALL.len()],
}

impl<'a> Graph<'a> {
    pub fn build(inventory: &Inventory<'a>, rules: &Rules) -> Self {
        let mut graph = Self { vertices: Vec::new(), by_kind: Default::default() };
        let mut children = vec![Vec::new(); inventory.items.len()];
        for (index, item) in inventory.items.iter().enumerate() {
            item.parent.into_iter().for_each(|parent| children[parent].push(index));
        }
        let tree = Tree { items: &inventory.items, children, rules };
        for (index, _) in
            inventory.items.iter().enumerate().filter(|(_, item)| item.parent.is_none())
        {
            graph.add_branch(&tree, index, None);
        }
        graph.add_declared_links(inventory, rules);
        graph.flatten_switches(rules);
        let cpus = graph.of(Cpu).to_vec();
        for &from in &cpus {
            let gbs = rules.cpu_link_gbs(graph.vertices[from].element);
            for &to in cpus.iter().filter(|&&to| to != from) {
                if graph.vertices[from].node.host == graph.vertices[to].node.host {
                    graph.connect(from, to, Wire::Sys, gbs);
                }
            }
        }
        for vertex in &mut graph.vertices {
            let up = |edge: &Edge| Some(edge.to) == vertex.uplink && edge.wire == Wire::Pci;
            if let Some(at) = vertex.edges.iter().position(up) {
                vertex.edges[at..].rotate_left(1);
            }
        }
        graph
    }

    pub fn of(&self, kind: NodeKind) -> &[usize] {
        &self.by_kind[kind as usize]
    }

    fn find(&self, node: Node) -> Option<usize> {
        self.of(node.kind).iter().copied().find(|&index| self.vertices[index].node == node)
    }

    fn create(&mut self, node: Node, element: &'a Element<'a>) -> usize {
        let index = self.vertices.len();
        self.vertices.push(Vertex { node, element, edges: Vec::new(), card: index, uplink: None });
        self.by_kind[node.kind as usize].push(index);
        index
    }

    /// Equal links add up, and a link moves ahead of all that are slower.
    fn connect(&mut self, from: usize, to: usize, wire: Wire, gbs: f32) {
        let edges = &mut self.vertices[from].edges;
        let at =
            edges.iter().position(|edge| edge.to == to && edge.wire == wire).unwrap_or(edges.len());
        edges.resize(edges.len().max(at + 1), Edge { to, wire, gbs: 0.0 });
        edges[at].gbs += gbs;
        let place =
            edges[..at].iter().rposition(|edge| edge.gbs >= edges[at].gbs).map_or(0, |p| p + 1);
        edges[place..=at].rotate_right(1);
    }

    fn join(&mut self, a: usize, b: usize, wire: Wire, gbs: f32) {
        self.connect(a, b, wire, gbs);
        self.connect(b, a, wire, gbs);
    }

    fn hang(&mut self, child: usize, parent: usize, gbs: f32) {
        self.join(child, parent, Wire::Pci, gbs);
        self.vertices[child].uplink = Some(parent);
    }

    /// Adds a `cpu`, a `pci`, or a `nic` directly under a `cpu`. `None` if NCCL passes it over.
    fn add_branch(
        &mut self,
        tree: &Tree<'_, 'a>,
        index: usize,
        parent: Option<usize>,
    ) -> Option<()> {
        let Item { element, node, .. } = tree.items[index];
        let held = |name| {
            tree.children[index].iter().copied().find(|&c| tree.items[c].element.name == name)
        };
        let vertex = if element.name == "nic" {
            let nic = self.find(node?).or_else(|| {
                let nic = self.create(node?, element);
                self.hang(nic, parent?, LOCAL_GBS);
                Some(nic)
            });
            self.add_nets(tree, index, nic?);
            return Some(());
        } else if let Some(gpu) = held("gpu") {
            self.add_gpu(&tree.items[gpu], tree.rules)?
        } else if let Some(held) = held("nic").filter(|_| parent.is_some()) {
            let mut node = tree.items[held].node?;
            node.id &= if tree.rules.merges_nic_functions { !0xf } else { !0 };
            let known = self.find(node);
            let nic = known.unwrap_or_else(|| self.create(node, element));
            self.add_nets(tree, held, nic);
            known.is_none().then_some(nic)?
        } else {
            let class = element.get("class").unwrap_or_default();
            let device = ["0x03", "0x02", "0x068000", "0x068001"]
                .iter()
                .any(|start| class.starts_with(start));
            let vertex = self.create(node.filter(|_| !device)?, element);
            for &child in &tree.children[index] {
                self.add_branch(tree, child, Some(vertex));
            }
            vertex
        };
        self.hang(vertex, parent?, rules::pci_gbs(element));
        Some(())
    }

    fn add_gpu(&mut self, item: &Item<'a>, rules: &Rules) -> Option<usize> {
        item.element.get("rank")?;
        let gpu = self.create(item.node?, item.element);
        if rules.dev_nodes {
            let card = self.create(Node { kind: Dev, ..item.node? }, item.element);
            self.join(gpu, card, Wire::Loc, LOCAL_GBS);
            self.vertices[gpu].card = card;
        }
        Some(self.vertices[gpu].card)
    }

    fn add_nets(&mut self, tree: &Tree<'_, 'a>, item: usize, nic: usize) {
        for &Item { element, node, .. } in
            tree.children[item].iter().map(|&child| &tree.items[child])
        {
            if let Some(node) =
                node.filter(|_| !tree.rules.skips_unused_nets || element.int("net") != Some(0))
            {
                let net = self.create(node, element);
                self.join(nic, net, Wire::Net, rules::net_gbs(element));
            }
        }
    }

    fn add_declared_links(&mut self, inventory: &Inventory<'a>, rules: &Rules) {
        let passes: [(&str, &[&str], bool); 3] = [
            ("gpu", &["nvlink", "xgmi"], true),
            ("gpu", &["c2c"], rules.c2c),
            ("pci", &["pcilink"], rules.pcilink),
        ];
        for (owner, names, _) in passes.into_iter().filter(|pass| pass.2) {
            for item in inventory.named(owner) {
                for link in item.element.children.iter().filter(|link| names.contains(&&*link.name))
                {
                    self.add_declared(inventory, item, link, rules);
                }
            }
        }
    }

    fn add_declared(
        &mut self,
        inventory: &Inventory<'a>,
        owner: &Item<'a>,
        link: &'a Element<'a>,
        rules: &Rules,
    ) -> Option<()> {
        let from = self.vertices[self.find(owner.node?)?].card;
        let target = inventory.target(owner, link)?;
        let to = self
            .find(target)
            .or_else(|| (target.kind == Nvs).then(|| self.create(target, link)))?;
        let (wire, gbs) = match &*link.name {
            "pcilink" => (Wire::Loc, LOCAL_GBS),
            "c2c" => (if rules.c2c_kind { Wire::C2c } else { Wire::Nvl }, rules::c2c_gbs(link)?),
            _ => (Wire::Nvl, rules.gpu_link_gbs(owner.element, link)?),
        };
        self.connect(from, self.vertices[to].card, wire, gbs);
        if matches!(target.kind, Nvs | Cpu) {
            self.connect(to, from, wire, gbs);
        }
        Some(())
    }

    /// One Broadcom switch shows itself as two levels.
    fn flatten_switches(&mut self, rules: &Rules) {
        let ids = |pci: &Element| {
            let broadcom =
                ["vendor", "subsystem_vendor"].iter().all(|name| pci.int(name) == Some(0x1000));
            pci.int("device").zip(pci.int("subsystem_device")).filter(|_| broadcom)
        };
        let same_switch = |parent: &Element, child: &Element| match ids(parent).zip(ids(child)) {
            Some(((0xc010, a @ 0xa000..=0xafff), (0xc010, b @ 0xa000..=0xafff))) => {
                rules.wide_flattening || a == b
            }
            Some(((0xc030, 0..=0xfff), (0xc030, 0x1000..=0x1fff))) => rules.wide_flattening,
            _ => false,
        };
        for parent in self.of(Pci).to_vec() {
            let absorbed = |&child: &usize| {
                let child = &self.vertices[child];
                child.node.kind == Pci
                    && child.uplink == Some(parent)
                    && same_switch(self.vertices[parent].element, child.element)
            };
            let children: Vec<usize> =
                self.vertices[parent].edges.iter().map(|edge| edge.to).filter(absorbed).collect();
            for child in children {
                for edge in std::mem::take(&mut self.vertices[child].edges) {
                    if edge.to == parent {
                        continue;
                    }
                    self.vertices[parent].edges.push(edge);
                    let other = &mut self.vertices[edge.to];
                    other
                        .edges
                        .iter_mut()
                        .filter(|back| back.to == child)
                        .take(1)
                        .for_each(|back| back.to = parent);
                    other.uplink = other.uplink.map(|up| if up == child { parent } else { up });
                }
                self.vertices
                    .iter_mut()
                    .for_each(|vertex| vertex.edges.retain(|edge| edge.to != child));
            }
        }
    }
}

struct Tree<'i, 'a> {
    items: &'i [Item<'a>],
    children: Vec<Vec<usize>>,
    rules: &'i Rules,
}
