//! Decides what happens to each field of a record, when the field first occurs in a batch.

use foldhash::{HashMap, HashSet};
use snowchute_model::column_names::normalize_name;
use snowchute_model::field_path::strip_key;
use snowchute_model::{FieldOrigin, Options, Protection, SourceField};

use super::path_rules::{self, Action, PathRule};
use crate::schema::PathEvidence;

/// An object with more keys is a map, so further keys that no rule affects are not cached.
const MAX_CACHED_KEYS: usize = 1_024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct NodeIndex(pub usize);

impl NodeIndex {
    /// The node of every nested field that is not a column and that no rule affects.
    const UNAFFECTED: Self = Self(0);
    const RECORD: Self = Self(1);
}

/// One field, identified by its path from the record.
pub struct Node<'a> {
    pub source_field: SourceField,
    /// Whether the field is loaded as a column, except where its value is flattened.
    pub is_column: bool,
    pub is_excluded: bool,
    /// The number of levels of objects, from this field's value down, whose fields become columns.
    pub flattened_levels: usize,
    /// The index of the protected field whose transform replaces the values.
    pub transform_index: Option<usize>,
    /// The column and the rank of each [`Action::Alias`] that matches the field.
    pub aliases: Vec<(usize, usize)>,
    /// The rules that continue inside the value.
    pub nested_rules: Vec<PathRule<'a>>,
    pub has_nested_protections: bool,
    pub has_nested_extractions: bool,
    /// The index of the child table whose rows are the elements of the field's value.
    pub child_index: Option<usize>,
    pub has_nested_children: bool,
    /// The index of the column, once it has been resolved.
    pub column_index: Option<usize>,
    children: HashMap<Box<[u8]>, NodeIndex>,
}

impl Node<'_> {
    fn new(source_field: SourceField) -> Self {
        Self {
            source_field,
            is_column: false,
            is_excluded: false,
            flattened_levels: 0,
            transform_index: None,
            aliases: Vec::new(),
            nested_rules: Vec::new(),
            has_nested_protections: false,
            has_nested_extractions: false,
            child_index: None,
            has_nested_children: false,
            column_index: None,
            children: HashMap::default(),
        }
    }

    pub fn leads_to_child(&self) -> bool {
        self.child_index.is_some() || self.has_nested_children
    }

    fn is_affected(&self) -> bool {
        self.is_excluded
            || self.flattened_levels > 0
            || self.transform_index.is_some()
            || !self.aliases.is_empty()
            || !self.nested_rules.is_empty()
    }
}

pub struct FieldTree<'a> {
    options: &'a Options,
    pub nodes: Vec<Node<'a>>,
    /// The node of each top-level field, or `None` if no option affects the field.
    top_level_nodes: HashMap<SourceField, Option<NodeIndex>>,
    requested_names: HashSet<String>,
    /// Indexed like the protected fields of `options`.
    pub path_evidence: Vec<PathEvidence>,
}

impl<'a> FieldTree<'a> {
    /// Returns `None` if `options` affects no field.
    pub fn new(options: &'a Options) -> Option<Self> {
        let (nested_rules, flatten) = (path_rules::list_rules(options), options.transforms.flatten);
        if nested_rules.is_empty() && flatten == 0 {
            return None;
        }
        let create_node = || Node::new(SourceField::new(FieldOrigin::Record, ""));
        let record = Node { nested_rules, flattened_levels: flatten.saturating_add(1), ..create_node() };
        Some(Self {
            options,
            nodes: vec![create_node(), record],
            top_level_nodes: HashMap::default(),
            requested_names: path_rules::collect_requested_names(options),
            path_evidence: vec![PathEvidence::default(); options.transforms.protected_fields.len()],
        })
    }

    /// Returns the node of a field that a reader produces, or `None` if no option affects it.
    pub fn resolve_field(&mut self, source_field: &SourceField) -> Option<NodeIndex> {
        if let Some(&node_index) = self.top_level_nodes.get(source_field) {
            return node_index;
        }
        let node = self.build_node(NodeIndex::RECORD, &source_field.text, source_field.clone());
        let node_index = node.is_affected().then(|| self.add_node(node));
        self.top_level_nodes.insert(source_field.clone(), node_index);
        node_index
    }

    /// Returns the node of `key` in the object at `parent_index`.
    #[inline]
    pub fn resolve_child(&mut self, parent_index: NodeIndex, key: &[u8]) -> NodeIndex {
        let cached_index = self.nodes[parent_index.0].children.get(key).copied();
        cached_index.unwrap_or_else(|| self.add_child(parent_index, key))
    }

    fn add_child(&mut self, parent_index: NodeIndex, key: &[u8]) -> NodeIndex {
        let (parent_field, name) = (&self.nodes[parent_index.0].source_field, String::from_utf8_lossy(key));
        let source_field = SourceField {
            occurrence: parent_field.occurrence,
            ..SourceField::new(FieldOrigin::Nested, format!("{}.{name}", parent_field.text))
        };
        let node = self.build_node(parent_index, &name, source_field);
        let node_index = if node.is_column || node.is_affected() { self.add_node(node) } else { NodeIndex::UNAFFECTED };
        let children = &mut self.nodes[parent_index.0].children;
        if node_index != NodeIndex::UNAFFECTED || children.len() < MAX_CACHED_KEYS {
            children.insert(key.into(), node_index);
        }
        node_index
    }

    fn add_node(&mut self, node: Node<'a>) -> NodeIndex {
        self.nodes.push(node);
        NodeIndex(self.nodes.len() - 1)
    }

    fn build_node(&mut self, parent_index: NodeIndex, key: &str, source_field: SourceField) -> Node<'a> {
        let column_name = normalize_name(&source_field.text);
        let parent_levels = self.nodes[parent_index.0].flattened_levels;
        let mut rules = self.match_rules(parent_index, key, &source_field);
        if parent_index != NodeIndex::RECORD && parent_levels > 0 {
            rules.extend(self.match_flattened_name(&column_name, &source_field.text));
        }
        let (matched_rules, nested_rules): (Vec<_>, Vec<_>) =
            rules.into_iter().partition(|rule| rule.remainder.is_empty());
        let (mut node, mut is_extracted) = (Node::new(source_field), false);
        for rule in &matched_rules {
            match rule.action {
                Action::Protect(index) => match self.options.transforms.protected_fields[index].protection {
                    Protection::Exclude | Protection::ChildTable { .. } => node.is_excluded = true,
                    Protection::Transform { .. } => node.transform_index = Some(index),
                },
                Action::Extract => is_extracted = true,
                Action::Alias { column, rank } => node.aliases.push((column, rank)),
            }
        }
        // A parent's field remains a column, because the record's own field of that name takes precedence over it.
        let is_consumed = !node.aliases.is_empty() && node.source_field.origin != FieldOrigin::Parent;
        let is_requested = is_extracted || (parent_levels > 0 && self.requested_names.contains(&column_name));
        node.is_column = !node.is_excluded && (is_requested || (parent_levels > 0 && !is_consumed));
        if node.is_column && !is_requested && matched_rules.is_empty() {
            node.flattened_levels = parent_levels - 1;
        }
        node.has_nested_protections = nested_rules.iter().any(PathRule::is_protection);
        node.child_index = matched_rules.iter().find_map(|rule| self.find_child_index(rule));
        node.has_nested_children = nested_rules.iter().any(|rule| self.find_child_index(rule).is_some());
        node.has_nested_extractions = !nested_rules.iter().all(PathRule::is_protection);
        let unprotected_key = (matched_rules.is_empty() && !is_requested).then_some(key);
        self.record_evidence(parent_index, matched_rules.iter().chain(&nested_rules), unprotected_key);
        Node { nested_rules, ..node }
    }

    /// Returns the index of the child table to which `rule` moves its field, if it is a child of these options.
    fn find_child_index(&self, rule: &PathRule) -> Option<usize> {
        let Action::Protect(index) = rule.action else { return None };
        let Protection::ChildTable { table } = &self.options.transforms.protected_fields[index].protection else {
            return None;
        };
        self.options.children.iter().position(|child| child.table == *table)
    }

    /// Returns the rules of the parent that match `key`, each with the remainder of its path.
    fn match_rules(&self, parent_index: NodeIndex, key: &str, source_field: &SourceField) -> Vec<PathRule<'a>> {
        let parent = &self.nodes[parent_index.0];
        let advance_rule = |rule: &PathRule<'a>| Some(PathRule { remainder: strip_key(rule.remainder, key)?, ..*rule });
        let mut rules: Vec<_> = parent.nested_rules.iter().filter_map(advance_rule).collect();
        // The column of `raw`, and the text of an XML element with mixed content, contain the parent's own fields.
        let is_xml_text = key == "#text" || (key == "value" && source_field.occurrence > 0);
        if is_xml_text || (parent_index == NodeIndex::RECORD && self.options.read.raw) {
            rules.extend(parent.nested_rules.iter().filter(|rule| rule.is_protection()));
        }
        rules
    }

    /// Returns the rules whose path is `column_name`, the flattened name of the field at `field_path`. Elements are
    /// extracted only by a dotted path, so the rule of a child table is recorded as misspelt instead.
    fn match_flattened_name(&mut self, column_name: &str, field_path: &str) -> Vec<PathRule<'a>> {
        let is_column_name = |rule: &&PathRule| !rule.path.contains('.') && normalize_name(rule.path) == column_name;
        let (protected_fields, mut rules) = (&self.options.transforms.protected_fields, Vec::new());
        for rule in self.nodes[NodeIndex::RECORD.0].nested_rules.iter().filter(is_column_name) {
            match rule.action {
                Action::Protect(index)
                    if matches!(protected_fields[index].protection, Protection::ChildTable { .. }) =>
                {
                    self.path_evidence[index].merge_evidence(&PathEvidence::from_similar_path(field_path));
                }
                _ => rules.push(PathRule { remainder: "", ..*rule }),
            }
        }
        rules
    }

    /// Records that the parent has a field which matches `rules`. `unprotected_key` is that field's key, unless an
    /// option names it.
    fn record_evidence<'r>(
        &mut self,
        parent_index: NodeIndex,
        rules: impl Iterator<Item = &'r PathRule<'r>>,
        unprotected_key: Option<&str>,
    ) {
        let mut record = |rule: &PathRule, evidence: PathEvidence| {
            if let Action::Protect(index) = rule.action {
                self.path_evidence[index].merge_evidence(&evidence);
            }
        };
        for rule in self.nodes[parent_index.0].nested_rules.iter().filter(|rule| rule.is_protection()) {
            record(rule, PathEvidence::from_sibling(rule.path, rule.remainder, unprotected_key));
        }
        rules.for_each(|rule| record(rule, PathEvidence::from_match(rule.path, rule.remainder)));
    }
}
