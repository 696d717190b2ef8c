<?xml version="1.0"?>
<ASAP_Annotations>
	<Annotations>
		<Annotation Name="Annotation 0" Type="Polygon" PartOfGroup="tumor" Color="#F4FA58">
			<Coordinates>
				<Coordinate Order="0" X="64.00" Y="96.00" />
				<Coordinate Order="1" X="64.00" Y="128.00" />
				<Coordinate Order="2" X="32.00" Y="128.00" />
				<Coordinate Order="3" X="32.00" Y="96.00" />
			</Coordinates>
		</Annotation>
		<Annotation Name="Annotation 1" Type="Polygon" PartOfGroup="tumor" Color="#F4FA58">
			<Coordinates>
				<Coordinate Order="0" X="128.00" Y="64.00" />
				<Coordinate Order="1" X="128.00" Y="128.00" />
				<Coordinate Order="2" X="96.00" Y="128.00" />
				<Coordinate Order="3" X="96.00" Y="96.00" />
				<Coordinate Order="4" X="64.00" Y="96.00" />
				<Coordinate Order="5" X="64.00" Y="64.00" />
			</Coordinates>
		</Annotation>
	</Annotations>
	<AnnotationGroups>
		<Group Name="tumor" PartOfGroup="None" Color="#00FF00" />
	</AnnotationGroups>
</ASAP_Annotations>
