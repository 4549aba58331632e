<!-- Doxygen's default, but a page starts with its description, since the rest builds on that. -->
<doxygenlayout version="1.0">
  <navindex>
    <tab type="mainpage" title="Overview"/>
    <tab type="modules" title="Headers" intro="The public headers, by folder."/>
    <tab type="classindex" title="Classes"/>
    <tab type="namespacemembers" title="Functions"/>
  </navindex>
  <group>
    <detaileddescription title="Description"/>
    <memberdecl>
      <nestedgroups title="Headers"/>
      <classes/><concepts/><typedefs/><enums/><variables title="Constants"/><functions/>
    </memberdecl>
    <memberdef><typedefs/><enums/><variables/><functions/></memberdef>
  </group>
  <class>
    <includes/>
    <detaileddescription title="Description"/>
    <inheritancegraph/>
    <memberdecl>
      <nestedclasses/><publictypes/><publicattributes title="Fields"/>
      <publicmethods/><publicstaticmethods/><publicstaticattributes/><protectedmethods/>
    </memberdecl>
    <memberdef><constructors/><functions/><variables/></memberdef>
  </class>
</doxygenlayout>
