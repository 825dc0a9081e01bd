//! Parses one XML element into a flat tree whose buffers are reused for the next element.

use std::ops::Range;

use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesRef, BytesStart, Event};
use quick_xml::name::QName;
use quick_xml::{Reader, XmlVersion};
use snowchute_model::format_excerpt;
use snowchute_model::row_data::mark_quoted_values;

use crate::limits;
use crate::value::Cell;

/// An element or an attribute. Its ranges index [`ElementTree::text`].
struct Node {
    name: Range<usize>,
    text: Range<usize>,
    is_attribute: bool,
    /// The index of the node that follows its last descendant.
    end: usize,
}

/// An element whose end tag has not been read yet.
struct OpenElement {
    node_index: usize,
    /// The offset of its content in the source.
    content_offset: usize,
    has_children: bool,
    has_text: bool,
}

#[derive(Default)]
pub struct ElementTree {
    /// All nodes, in document order.
    nodes: Vec<Node>,
    text: String,
    open_elements: Vec<OpenElement>,
}

pub fn format_syntax_error(error: impl std::fmt::Display) -> String {
    format!("this is not valid XML: {}", mark_quoted_values(&error.to_string()))
}

pub fn format_depth_error() -> String {
    format!("the XML is nested deeper than the limit of {}", limits::MAX_NESTING_DEPTH)
}

/// Returns `false` for namespace declarations and schema hints, such as `xsi:nil`, which are not loaded.
pub fn is_data_attribute(attribute: QName) -> bool {
    attribute.as_namespace_binding().is_none()
        && !matches!(attribute.0, "xsi:nil" | "xsi:schemaLocation" | "xsi:noNamespaceSchemaLocation" | "xml:space")
}

impl ElementTree {
    /// Replaces the tree with the contents of `source`, which is a complete element or only its start tag.
    pub fn parse_element(&mut self, source: &[u8]) -> Result<(), String> {
        self.nodes.clear();
        self.text.clear();
        self.open_elements.clear();
        let source = str::from_utf8(source).map_err(format_syntax_error)?;
        let mut reader = Reader::from_str(source);
        loop {
            let event_offset = reader.buffer_position() as usize;
            match reader.read_event().map_err(format_syntax_error)? {
                Event::Start(tag) => {
                    let node_index = self.add_element(&tag)?;
                    let content_offset = reader.buffer_position() as usize;
                    self.open_elements.push(OpenElement {
                        node_index,
                        content_offset,
                        has_children: false,
                        has_text: false,
                    });
                }
                Event::Empty(tag) => drop(self.add_element(&tag)?),
                Event::End(_) => self.close_element(&source[..event_offset]),
                Event::Text(text) => self.add_text(&text.xml10_content()),
                Event::CData(text) => self.add_text(&text.xml10_content()),
                Event::GeneralRef(reference) => self.add_reference(&reference)?,
                Event::Eof => return Ok(()),
                _ => {}
            }
        }
    }

    fn store_text(&mut self, text: &str) -> Range<usize> {
        self.text.push_str(text);
        self.text.len() - text.len()..self.text.len()
    }

    #[inline]
    fn check_node_count(&self) -> Result<(), String> {
        match self.nodes.len() < limits::MAX_XML_RECORD_NODES {
            true => Ok(()),
            false => {
                Err(format!("it has more than the limit of {} elements and attributes", limits::MAX_XML_RECORD_NODES))
            }
        }
    }

    fn add_element(&mut self, tag: &BytesStart) -> Result<usize, String> {
        if let Some(parent) = self.open_elements.last_mut() {
            parent.has_children = true;
        }
        self.check_node_count()?;
        let (index, name) = (self.nodes.len(), self.store_text(tag.name().0));
        self.nodes.push(Node { name, text: 0..0, is_attribute: false, end: 0 });
        for attribute in tag.attributes() {
            let attribute = attribute.map_err(format_syntax_error)?;
            if is_data_attribute(attribute.key) {
                self.check_node_count()?;
                let value = attribute.normalized_value(XmlVersion::Implicit1_0).map_err(format_syntax_error)?;
                let (name, text) = (self.store_text(attribute.key.0), self.store_text(&value));
                self.nodes.push(Node { name, text, is_attribute: true, end: self.nodes.len() + 1 });
            }
        }
        (self.nodes[index].text, self.nodes[index].end) = (self.store_text(""), self.nodes.len());
        Ok(index)
    }

    fn add_text(&mut self, text: &str) {
        let Some(element) = self.open_elements.last_mut() else { return };
        element.has_text = element.has_text || !text.trim_ascii_start().is_empty();
        if !element.has_children {
            self.text.push_str(text);
            self.nodes[element.node_index].text.end = self.text.len();
        }
    }

    fn add_reference(&mut self, reference: &BytesRef) -> Result<(), String> {
        match (reference.resolve_char_ref().map_err(format_syntax_error)?, resolve_predefined_entity(reference)) {
            (Some(character), _) => self.add_text(character.encode_utf8(&mut [0; 4])),
            (None, Some(text)) => self.add_text(text),
            (None, None) => {
                let entity = format_excerpt(format!("&{};", &**reference).as_bytes());
                return Err(format!("{entity} is not a predefined XML entity"));
            }
        }
        Ok(())
    }

    /// Closes the innermost open element. `source` must end at the end of that element's content.
    fn close_element(&mut self, source: &str) {
        let Some(OpenElement { node_index, content_offset, has_children, has_text }) = self.open_elements.pop() else {
            return;
        };
        self.nodes[node_index].end = self.nodes.len();
        if has_children && has_text {
            // Mixed content is stored as source text, because only the source preserves the order of text and markup.
            if !self.open_elements.is_empty() {
                let attribute_count =
                    self.nodes[node_index + 1..].iter().take_while(|child| child.is_attribute).count();
                self.nodes.truncate(node_index + 1 + attribute_count);
                self.nodes[node_index].end = self.nodes.len();
                self.text.truncate(self.nodes[node_index].text.start);
            }
            self.nodes[node_index].text = self.store_text(&source[content_offset..]);
        } else if has_children {
            self.nodes[node_index].text = 0..0;
        }
    }

    pub fn get_root(&self) -> NodeRef<'_> {
        self.get_node_ref(0)
    }

    pub fn get_node_ref(&self, index: usize) -> NodeRef<'_> {
        NodeRef { tree: self, index }
    }
}

/// A reference to a node and its descendants.
#[derive(Clone, Copy)]
pub struct NodeRef<'a> {
    tree: &'a ElementTree,
    pub index: usize,
}

impl<'a> NodeRef<'a> {
    fn get_node(self) -> &'a Node {
        &self.tree.nodes[self.index]
    }

    pub fn get_name(self) -> &'a str {
        &self.tree.text[self.get_node().name.clone()]
    }

    pub fn is_attribute(self) -> bool {
        self.get_node().is_attribute
    }

    /// Returns `true` if the node has no attributes or child elements.
    pub fn is_leaf(self) -> bool {
        self.get_node().end == self.index + 1
    }

    pub fn to_text_cell(self) -> Cell<'a> {
        match &self.tree.text.as_bytes()[self.get_node().text.clone()] {
            [] => Cell::Null,
            text => Cell::Untyped(text),
        }
    }

    /// Yields the node's attributes, followed by its child elements.
    pub fn iter_children(self) -> impl Iterator<Item = Self> {
        let get_descendant = move |index| (index < self.get_node().end).then_some(self.tree.get_node_ref(index));
        std::iter::successors(get_descendant(self.index + 1), move |child| get_descendant(child.get_node().end))
    }
}
